# libconvene-pmix. Nothing but this library links libpmix.

ifneq ($(call have,pmix),)

PMIX_CFLAGS := $(call cflags_of,pmix)
PMIX_LIBS := $(call libs_of,pmix)
PMIX_GLUE := $(BUILD)/lib/libconvene-pmix.so
EXTRAS += $(PMIX_GLUE)
TIDY_FLAGS += $(PMIX_CFLAGS)
INSTALLS += install-pmix
INSTALLED += $(addprefix $(LIBDIR)/,pkgconfig/convene-pmix.pc libconvene-pmix.so \
	libconvene-pmix.so.$(MAJOR) libconvene-pmix.so.$(VERSION))

$(BUILD)/obj/src/pmi/pmix/%.o: EXTRA_CPPFLAGS += $(PMIX_CFLAGS)

$(PMIX_GLUE).$(VERSION): $(call objects_of,$(wildcard src/pmi/pmix/*.c)) $(BASE) \
		src/pmi/pmix/convene-pmix.map $(SHARED)
	$(LINK) -shared -Wl,-soname,libconvene-pmix.so.$(MAJOR),--version-script=$(filter %.map,$^) \
		-Wl,-rpath,'$$ORIGIN' -o $@ $(filter %.o,$^) $(SHARED) $(PMIX_LIBS) $(LIBS)

$(PMIX_GLUE): $(PMIX_GLUE).$(VERSION)
	ln -sf $(<F) $@.$(MAJOR)
	ln -sf $(<F) $@

$(BUILD)/convene-pmix.pc: src/pmi/pmix/convene-pmix.pc.in include/convene.h
	@mkdir -p $(@D)
	@sed 's|@VERSION@|$(VERSION)|' $< >$@

.PHONY: install-pmix
install-pmix: $(PMIX_GLUE) $(BUILD)/convene-pmix.pc
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/pkgconfig $(BUILD)/convene-pmix.pc
	install -m 755 -t $(DESTDIR)$(LIBDIR) $(PMIX_GLUE).$(VERSION)
	ln -sf libconvene-pmix.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene-pmix.so.$(MAJOR)
	ln -sf libconvene-pmix.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene-pmix.so

else
LEFT_OUT += "libconvene-pmix, so convene-run cannot start Open MPI programs (needs libpmix-dev)"
endif
