# flake_unit, a module that calls the library's inner functions for the tests in sql/.
# Those functions are hidden in flake.so, so it links its own copy of the ones that it uses.
#
#     make -C test/unit install installcheck

MODULE_big = flake_unit
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard *.c)))

TOP = ../..
TESTED_SOURCES := $(sort $(wildcard $(addprefix $(TOP)/src/,base/*.c format/*.c scan/kernel/*.c)))
TESTED_OBJS = $(TESTED_SOURCES:$(TOP)/src/%.c=tested/%.o)
EXTRA_CLEAN = tested $(OBJS:.o=.d)

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --encoding=UTF8

# The same options as the library's.
PG_CPPFLAGS = -I$(TOP) -idirafter $(TOP)/src/base/shim \
	-D'PGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -std=gnu11 -MMD -MP -fvisibility=hidden -ffp-contract=off
SHLIB_LINK = tested/tested.a -lzstd -lm

PG_CONFIG ?= pg_config
override with_llvm = no
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

override CFLAGS += -O3
ifneq ($(shell $(CC) -Wmissing-variable-declarations -E -x c /dev/null >/dev/null 2>&1 && echo ok),ok)
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))
endif

$(shlib): tested/tested.a

# From an archive the linker takes only what is called, and so nothing that needs the extension.
tested/tested.a: $(TESTED_OBJS)
	rm -f $@
	ar rcs $@ $^

tested/%.o: $(TOP)/src/%.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CFLAGS_SL) $(CPPFLAGS) -c -o $@ $<

-include $(OBJS:.o=.d) $(TESTED_OBJS:.o=.d)
