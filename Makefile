EXTENSION = flake
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'$$/\1/p" flake.control)
MODULE_big = flake

SOURCES := $(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c))
OBJS = $(SOURCES:.c=.o)
DATA_built = flake--$(EXTVERSION).sql $(patsubst sql/updates/%,flake--%,$(wildcard sql/updates/*.sql))
EXTRA_CLEAN = $(OBJS:.o=.d)

REGRESS = $(sort $(basename $(notdir $(wildcard test/regress/sql/*.sql))))
REGRESS_OPTS = --inputdir=test/regress --load-extension=flake --encoding=UTF8
ISOLATION = $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test/isolation --load-extension=flake --encoding=UTF8

# These goals install PostgreSQL if need be, so they cannot depend on pg_config.
TOOL_GOALS = demo vault test test-all bench lint format dist deb sample

ifneq ($(filter-out $(TOOL_GOALS),$(or $(MAKECMDGOALS),all)),)

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
ifeq ($(wildcard $(PGXS)),)
$(error "$(PG_CONFIG)" finds no PostgreSQL server development files. Install them \
	(postgresql-server-dev-NN), set PG_CONFIG, or run "make demo", which installs what it needs)
endif

# Hidden symbols make calls inside the library direct. PostgreSQL 15 does not
# define PGDLLEXPORT for that. Without the PLT, a call into the server touches less code.
PG_CPPFLAGS = -idirafter src/base/shim -D'PGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -std=gnu11 -MMD -MP -fvisibility=hidden -fno-plt -ffp-contract=off
SHLIB_LINK = -lzstd -lm

override with_llvm = no
include $(PGXS)

# Expands to "yes" if the compiler accepts these arguments.
accepts = $(shell $(CC) $(CPPFLAGS) $(1) -E -x c /dev/null >/dev/null 2>&1 && echo yes)

ifneq ($(filter-out clean distclean uninstall installcheck,$(or $(MAKECMDGOALS),all)),)
ifneq ($(filter 9.% 10 11 12 13 14,$(MAJORVERSION)),)
$(error flake needs PostgreSQL 15 or later, but "$(PG_CONFIG)" is PostgreSQL $(VERSION))
endif
ifneq ($(call accepts),yes)
$(error The C compiler "$(CC)" does not run. Install it, or name another, as in "make CC=gcc")
endif
ifneq ($(call accepts,-include zstd.h),yes)
$(error flake needs the zstd library and its header zstd.h. Install libzstd-dev or libzstd-devel)
endif
ifeq ($(with_icu)-$(call accepts,-include unicode/ucol.h),yes-)
$(error This PostgreSQL's headers need those of ICU. Install libicu-dev or libicu-devel)
endif
endif

# Without liburing, cold reads are plain reads.
ifeq ($(call accepts,-include liburing.h),yes)
override CPPFLAGS += -DFLAKE_HAVE_LIBURING
SHLIB_LINK += -luring
endif

# Without zlib, gzip is refused.
ifeq ($(call accepts,-include zlib.h),yes)
override CPPFLAGS += -DFLAKE_HAVE_ZLIB
SHLIB_LINK += -lz
endif

# Without expat 2.4 or later, XML is refused, and without libavro, Avro.
ifeq ($(shell $(CC) $(CPPFLAGS) -DXML_DTD -include expat.h -E -x c /dev/null 2>/dev/null | \
	grep BillionLaughs >/dev/null && echo yes),yes)
DOCUMENT_FLAGS += -DFLAKE_HAVE_EXPAT
SHLIB_LINK += -lexpat
endif
ifeq ($(call accepts,-include avro.h),yes)
DOCUMENT_FLAGS += -DFLAKE_HAVE_AVRO
SHLIB_LINK += -lavro
endif

# Without expat and libcurl 7.87 or later, S3 is refused. libcurl is loaded at its first use.
ifeq ($(shell $(CC) $(CPPFLAGS) -include curl/curl.h -E -x c /dev/null 2>/dev/null | \
	grep CURLOPT_QUICK_EXIT >/dev/null && echo yes)$(findstring EXPAT,$(DOCUMENT_FLAGS)),yesEXPAT)
src/store/s3/%.o: override CPPFLAGS += -DFLAKE_HAVE_S3
endif

# Without one of these, only what is compressed with it is refused.
ifeq ($(call accepts,-include snappy-c.h),yes)
DOCUMENT_FLAGS += -DFLAKE_HAVE_SNAPPY
SHLIB_LINK += -lsnappy
endif
ifeq ($(call accepts,-include lz4.h),yes)
DOCUMENT_FLAGS += -DFLAKE_HAVE_LZ4
SHLIB_LINK += -llz4
endif
ifeq ($(call accepts,-include brotli/decode.h),yes)
DOCUMENT_FLAGS += -DFLAKE_HAVE_BROTLI
SHLIB_LINK += -lbrotlidec
endif
src/load/document/%.o src/load/parquet/codec.o: override CPPFLAGS += $(DOCUMENT_FLAGS)

# Without OpenSSL, encryption is refused.
ifeq ($(call accepts,-include openssl/evp.h),yes)
src/store/crypt/cipher.o: override CPPFLAGS += -DFLAKE_HAVE_LIBCRYPTO
SHLIB_LINK += -lcrypto
endif

# After PGXS, so that it follows the server's -O2: the kernels need the vectorizer.
OPTIMIZE ?= -O3
override CFLAGS += $(OPTIMIZE)

# A server built with GCC 14 records a warning option that older compilers reject.
ifneq ($(call accepts,-Wmissing-variable-declarations),yes)
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

src/base/version.o: override CPPFLAGS += -DFLAKE_VERSION='"$(EXTVERSION)"'
src/base/version.o: flake.control

flake--$(EXTVERSION).sql: $(sort $(wildcard sql/*.sql))
	cat $^ > $@

# An update may add to the catalog, so it ends as an installation does.
flake--%.sql: sql/updates/%.sql sql/99_privileges.sql
	printf '%s\n' '\echo Use "ALTER EXTENSION flake UPDATE" to load this file. \quit' | cat - $^ > $@

-include $(OBJS:.o=.d)

endif

.PHONY: $(TOOL_GOALS)

demo vault lint format dist deb sample:
	@tools/$@

test:
	@tools/test $(or $(SUITES),quick)

test-all:
	@tools/test $(or $(SUITES),quick extra)

bench:
	@tools/bench $(BENCH_ARGS)
