# This builds libconvene-pmix, and convene-pmixd, which it runs. Only that program links libpmix.

ifneq ($(and $(call have,pmix),$(call have,'pmix >= 4.1')),)

PMIX_CFLAGS := $(call cflags_of,pmix)
PMIX_LIBS := $(call libs_of,pmix)
PMIX_GLUE := $(BUILD)/lib/libconvene-pmix.so
PMIXD := $(BUILD)/lib/convene/convene-pmixd
EXTRAS += $(PMIX_GLUE)
MODULES += $(PMIXD)
TIDY_FLAGS += $(PMIX_CFLAGS)
INSTALLS += install-pmix
INSTALLED += $(addprefix $(LIBDIR)/,pkgconfig/convene-pmix.pc libconvene-pmix.so \
	libconvene-pmix.so.$(SOVERSION) libconvene-pmix.so.$(VERSION))

$(BUILD)/obj/src/pmi/pmixd/%.o: EXTRA_CPPFLAGS += $(PMIX_CFLAGS)

# Every job loads both, so they take only what they use.
PMIX_SHARED_SOURCES := $(addprefix src/base/,codec.c error.c pool.c rankset.c text.c) \
	$(addprefix src/pmi/,name_codec.c spawn.c)

# It may be run with another libpmix, and then fails at once if that lacks a call.
$(PMIXD): $(call objects_of,$(wildcard src/pmi/pmixd/*.c) src/base/peer.c src/base/user.c \
		src/pmi/withheld.c $(PMIX_SHARED_SOURCES))
	@mkdir -p $(@D)
	$(BRIEFLY) $(LINK) -Wl,-z,now,--enable-new-dtags -o $@ $^ $(PMIX_LIBS)

$(PMIX_GLUE).$(VERSION): $(call objects_of,$(wildcard src/pmi/pmix/*.c) \
		src/pmi/layout.c src/pmi/names.c $(PMIX_SHARED_SOURCES)) \
		src/pmi/pmix/convene-pmix.map $(SHARED) | $(PMIXD)
	$(BRIEFLY) $(LINK) -shared -Wl,-soname,libconvene-pmix.so.$(SOVERSION) \
		-Wl,--version-script=$(filter %.map,$^),-rpath,'$$ORIGIN' -o $@ $(filter %.o,$^) $(SHARED)

$(PMIX_GLUE): $(PMIX_GLUE).$(VERSION)
	ln -sf $(<F) $@.$(SOVERSION)
	ln -sf $(<F) $@

$(BUILD)/convene-pmix.pc: src/pmi/pmix/convene-pmix.pc.in include/convene.h
	@mkdir -p $(@D)
	@sed 's|@VERSION@|$(VERSION)|' $< >$@

.PHONY: install-pmix
install-pmix: $(PMIX_GLUE) $(BUILD)/convene-pmix.pc
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/pkgconfig $(BUILD)/convene-pmix.pc
	install -m 755 -t $(DESTDIR)$(LIBDIR) $(PMIX_GLUE).$(VERSION)
	ln -sf libconvene-pmix.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene-pmix.so.$(SOVERSION)
	ln -sf libconvene-pmix.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene-pmix.so

else
LEFT_OUT += "libconvene-pmix, so convene-run cannot start Open MPI programs (needs libpmix-dev 4.1 or later)"
endif
