EXTENSION = flake
EXTVERSION = 0.1
MODULE_big = flake

SOURCES := $(sort $(wildcard src/*.c src/*/*.c src/*/*/*.c))
OBJS = $(SOURCES:.c=.o)
DATA_built = flake--$(EXTVERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d)

REGRESS = $(sort $(basename $(notdir $(wildcard test/regress/sql/*.sql))))
REGRESS_OPTS = --inputdir=test/regress --load-extension=flake --encoding=UTF8

# Hidden symbols make calls inside the library direct. PostgreSQL 15 does not
# define PGDLLEXPORT for that.
PG_CPPFLAGS = -I$(CURDIR) -idirafter $(CURDIR)/src/base/shim \
	-D'PGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -std=gnu11 -MMD -MP -fvisibility=hidden -ffp-contract=off
SHLIB_LINK = -lzstd -luring -lm

PG_CONFIG ?= pg_config
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# After PGXS, so that it follows the server's -O2: the kernels need the vectorizer.
override CFLAGS += -O3

# A server built with GCC 14 records a warning option that older compilers reject.
ifneq ($(shell $(CC) -Wmissing-variable-declarations -E -x c /dev/null >/dev/null 2>&1 && echo ok),ok)
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

$(DATA_built): $(sort $(wildcard sql/*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)
