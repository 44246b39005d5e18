# `make help` lists the targets. Each folder's rules.mk adds to the variables under "Parts".

# Use every core unless told otherwise.
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc 2>/dev/null || echo 1)
endif

# Several named goals run in turn, each in a make of its own: so `make deps check` finds what deps
# installed, and `make clean all` and `make race plots` keep their order under -j.
ifneq ($(if $(findstring /,$(MAKECMDGOALS)),,$(word 2,$(MAKECMDGOALS))),)
.PHONY: in-turn $(MAKECMDGOALS)
$(sort $(MAKECMDGOALS)): in-turn ; @:
in-turn:
	@for goal in $(MAKECMDGOALS); do \
		$(MAKE) --no-print-directory $$goal GOALS='$(MAKECMDGOALS)' || exit; done
else

PREFIX ?= /usr/local
override PREFIX := $(abspath $(patsubst ~/%,$(HOME)/%,$(PREFIX)))
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
BUILD ?= build
# With gcc, a partial link gives machine code even from objects that were compiled with -flto.
PARTIAL_FLAGS := $(shell $(CC) -flinker-output=nolto-rel -w -E - </dev/null >/dev/null 2>&1 && \
	echo -flinker-output=nolto-rel)
# Unless the user gives flags, the library is optimized as a whole: small operations gain 3-4%.
ifeq ($(origin CFLAGS),undefined)
LTO ?= $(if $(PARTIAL_FLAGS),-flto=auto)
endif
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy

VERSION := $(shell sed -n 's/^.define CONVENE_VERSION "\(.*\)"/\1/p' include/convene.h)
# This changes only when a program that was built against an earlier release would not run.
SOVERSION := 1

# $(call have,PACKAGE) is "yes" or empty; cflags_of makes its headers system headers.
have = $(if $(filter $(subst ',,$1),$(WITHOUT)),,$(shell $(PKG_CONFIG) --exists $1 2>/dev/null && echo yes))
cflags_of = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $1 2>/dev/null))
libs_of = $(shell $(PKG_CONFIG) --libs $1 2>/dev/null)
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
# The recipe of a FORCE target that holds a text, and is touched only when the text changes.
remember = @mkdir -p $(@D); text='$(subst ','\'',$1)'; \
	[ "$$(cat $@ 2>/dev/null)" = "=$$text" ] || printf '=%s\n' "$$text" >$@

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wno-format-truncation -Wno-string-conversion -Wno-unknown-warning-option \
	$(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
OWN_CPPFLAGS := -std=c11 -D_GNU_SOURCE -Iinclude -Isrc $(call cflags_of,libcrypto)
COMPILE = $(CC) $(OWN_CPPFLAGS) $(EXTRA_CPPFLAGS) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) -pthread \
	-fPIC -fno-semantic-interposition $(EXTRA_CFLAGS) $(CFLAGS)
LINK = $(CC) $(SANITIZERS) -pthread $(CFLAGS) $(LDFLAGS)
PARTIAL_LINK = $(CC) $(filter -flto%,$(CFLAGS)) $(LTO) $(PARTIAL_FLAGS) -r -nostdlib
# This goes before a long command, and shows only what that makes, unless V=1 or -s.
BRIEFLY = $(if $(V)$(findstring s,$(firstword -$(MAKEFLAGS))),,@echo '  $@';)
LIBS := $(or $(call libs_of,libcrypto),-lcrypto)

SHARED := $(BUILD)/lib/libconvene.so
STATIC := $(BUILD)/lib/libconvene.a
# The whole library as one object with its inner names, which our own programs and tests link too.
INTERNAL := $(BUILD)/obj/internal.o
# This is src/base alone, for the programs that otherwise use only the public API. Its public
# functions are hidden, so that the library's are used.
BASE := $(BUILD)/obj/base.o

# Parts
LIB_SOURCES := $(wildcard $(foreach room,base wire topology transport transport/tcp \
	transport/carried transport/shm coll diagnose link membership overlay bootstrap engine service api pmi \
	sim,src/$(room)/*.c))
PROGRAMS :=      # installed in BINDIR
MODULES :=       # installed in LIBDIR/convene
EXTRAS :=        # whatever else `make` builds
INSTALLS :=      # targets that `make install` depends on
INSTALLED :=     # the files of those targets, without DESTDIR
LEFT_OUT :=      # quoted sentences on what this build lacks
TIDY_FLAGS :=    # what clang-tidy needs to find every header
TEST_NEEDS :=    # what the tests run

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:
include $(sort $(wildcard src/*/rules.mk src/*/*/rules.mk bench/rules.mk bench/*/rules.mk \
	examples/rules.mk tests/*/rules.mk))
include tests/rules.mk
LIB_OBJECTS := $(call objects_of,$(sort $(LIB_SOURCES)))
include src/package/package.mk src/package/quality.mk

.PHONY: all help clean demo FORCE

all: $(SHARED) $(STATIC) $(PROGRAMS) $(MODULES) $(EXTRAS) ## build the libraries and the programs
	@for line in $(LEFT_OUT); do echo "left out: $$line"; done

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.* ## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		awk -F '\t' '{ printf "  %-14s %s\n", $$1, $$2 }'
	@echo 'variables: PREFIX DESTDIR CC CFLAGS LDFLAGS BUILD SANITIZE=address,undefined WERROR=1'
	@echo '           WITHOUT="libfabric pmix" BINDIR LIBDIR INCLUDEDIR MANDIR DOCDIR RPATH LTO= V=1'

demo: $(BUILD)/bin/convene-run $(BUILD)/bin/convene-bench $(BUILD)/examples/hello ## run a small job
	$(BUILD)/bin/convene-run -n 4 $(BUILD)/examples/hello
	$(BUILD)/bin/convene-run -n 4 $(BUILD)/bin/convene-bench allgather --sizes 0,1k,64k

# Installing an optional package changes what is compiled in.
$(BUILD)/left-out: FORCE
	$(call remember,$(LEFT_OUT))

# Objects that are compiled with a path under LIBDIR depend on this.
$(BUILD)/libdir: FORCE
	$(call remember,$(LIBDIR))

$(BUILD)/obj/%.o: %.c $(BUILD)/left-out
	@mkdir -p $(@D)
	$(BRIEFLY) $(COMPILE) -MMD -MP -c -o $@ $<

$(LIB_OBJECTS): private EXTRA_CFLAGS := $(LTO)

$(INTERNAL): $(LIB_OBJECTS)
	$(BRIEFLY) $(PARTIAL_LINK) -o $@ $^

$(BASE): $(call objects_of,$(wildcard src/base/*.c))
	$(BRIEFLY) $(PARTIAL_LINK) -o $@ $^
	@$(OBJCOPY) --wildcard --localize-symbol='convene_*' $@

# The library is never unloaded, since a name lookup's thread may outlive a dlclose.
$(SHARED).$(VERSION): $(INTERNAL) src/convene.map
	@mkdir -p $(@D)
	$(BRIEFLY) $(LINK) -shared -Wl,-soname,libconvene.so.$(SOVERSION),--version-script=src/convene.map \
		-Wl,-z,nodelete -o $@ $(INTERNAL) $(LIBS)

$(SHARED): $(SHARED).$(VERSION)
	@ln -sf $(<F) $@.$(SOVERSION)
	@ln -sf $(<F) $@

$(STATIC): $(INTERNAL)
	@mkdir -p $(@D)
	$(BRIEFLY) $(OBJCOPY) --wildcard --keep-global-symbol='convene_*' $< $(BUILD)/obj/convene.o
	@rm -f $@
	@$(AR) rcs $@ $(BUILD)/obj/convene.o

# A program lists its objects as prerequisites.
$(BUILD)/bin/%: $(INTERNAL)
	@mkdir -p $(@D)
	$(BRIEFLY) $(LINK) -o $@ $(filter %.o,$^) $(EXTRA_LIBS) $(LIBS)

clean: ## remove the build
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

endif
