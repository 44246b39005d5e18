# These rules set up, install and release. They are read last, when all parts are known.

.PHONY: deps install uninstall dist

deps: ## install the packages that the goals after it need (alone: the build and the tests)
	@CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' src/package/deps $(filter-out deps,$(GOALS))

# Programs find the library with no variable set: outside the loader's own folders, convene.pc
# gives them an rpath. RPATH= leaves it out.
RPATH ?= $(filter-out /lib /lib64 /lib/%-linux-gnu /usr/lib /usr/lib64 /usr/lib/%-linux-gnu,$(LIBDIR))
HEADERS := $(wildcard include/*.h include/convene/*.h)
PAGES := $(wildcard man/*.[1-8])
DOCDIR ?= $(PREFIX)/share/doc/convene
DOCUMENTS := COPYING CHANGELOG.md $(wildcard examples/*.c examples/*/*.[ch] examples/*/CMakeLists.txt)
FOLDERS := $(DESTDIR)$(BINDIR) $(DESTDIR)$(LIBDIR) $(DESTDIR)$(INCLUDEDIR) $(DESTDIR)$(MANDIR) \
	$(DESTDIR)$(DOCDIR)
comma := ,

ifneq ($(filter install uninstall,$(MAKECMDGOALS)),)
ifneq ($(words $(FOLDERS)),5)
$(error cannot install under a path that has a space in it: $(DESTDIR)$(PREFIX))
endif
endif

# Prints "PAGE SECTION NAME" for each name in the NAME section of each page.
page_names = awk '/^\.Sh/ { naming = $$2 == "NAME" } \
	naming && /^\.Nm/ { print FILENAME, substr(FILENAME, length(FILENAME)), $$2 }' $(PAGES)

$(BUILD)/convene.pc: src/package/convene.pc.in FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@LIBDIR@|$(LIBDIR:$(PREFIX)/%=$${prefix}/%)|' \
		-e 's|@INCLUDEDIR@|$(INCLUDEDIR:$(PREFIX)/%=$${prefix}/%)|' \
		-e 's|@RPATH@|$(if $(RPATH), -Wl$(comma)-rpath$(comma)$(RPATH:$(LIBDIR)=$${libdir}))|' $< >$@

CMAKE_FILES := $(BUILD)/convene-config.cmake $(BUILD)/convene-config-version.cmake

$(CMAKE_FILES): $(BUILD)/%: src/package/%.in FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@sed -e 's|@VERSION@|$(VERSION)|' -e 's|@SOVERSION@|$(SOVERSION)|' \
		-e 's|@LIBS@|$(subst $() ,;,$(strip $(LIBS) -pthread))|' \
		-e "s|@INCLUDEDIR@|$$(realpath -ms --relative-to=$(LIBDIR) $(INCLUDEDIR))|" $< >$@

install: all $(BUILD)/convene.pc $(CMAKE_FILES) $(INSTALLS) ## install under PREFIX (and DESTDIR)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) $(wildcard include/*.h)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR)/convene $(wildcard include/convene/*.h)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/pkgconfig $(BUILD)/convene.pc
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/cmake/convene $(CMAKE_FILES)
	install -m 644 -t $(DESTDIR)$(LIBDIR) $(STATIC)
	install -m 755 -t $(DESTDIR)$(LIBDIR) $(SHARED).$(VERSION)
	ln -sf libconvene.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene.so.$(SOVERSION)
	ln -sf libconvene.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene.so
	install -D -m 755 -t $(DESTDIR)$(BINDIR) $(PROGRAMS)
	$(if $(strip $(MODULES)),install -D -m 755 -t $(DESTDIR)$(LIBDIR)/convene $(MODULES))
	@for file in $(DOCUMENTS); do install -D -m 644 $$file $(DESTDIR)$(DOCDIR)/$$file || exit; done
	@for page in $(PAGES); do \
		install -D -m 644 -t $(DESTDIR)$(MANDIR)/man$${page##*.} $$page || exit; done
	@$(page_names) | while read -r page section name; do \
		[ -e man/$$name.$$section ] || \
		ln -sf $${page#man/} $(DESTDIR)$(MANDIR)/man$$section/$$name.$$section || exit; done

uninstall: ## remove what install put there
	rm -f $(addprefix $(DESTDIR),$(HEADERS:include/%=$(INCLUDEDIR)/%) $(INSTALLED) \
		$(addprefix $(BINDIR)/,$(notdir $(PROGRAMS))) $(addprefix $(DOCDIR)/,$(DOCUMENTS)) \
		$(addprefix $(LIBDIR)/cmake/convene/,$(notdir $(CMAKE_FILES))) \
		$(addprefix $(LIBDIR)/,pkgconfig/convene.pc libconvene.a libconvene.so \
			libconvene.so.$(SOVERSION) libconvene.so.$(VERSION) $(addprefix convene/,$(notdir $(MODULES)))))
	@for page in $(notdir $(PAGES)); do rm -f $(DESTDIR)$(MANDIR)/man$${page##*.}/$$page; done
	@$(page_names) | while read -r page section name; do \
		rm -f $(DESTDIR)$(MANDIR)/man$$section/$$name.$$section; done
	@for folder in $(addprefix $(DESTDIR),$(INCLUDEDIR)/convene $(LIBDIR)/convene $(LIBDIR)/cmake/convene \
		$(addprefix $(DOCDIR)/,$(sort $(dir $(wildcard examples/*/*.c))) examples) $(DOCDIR)); do \
		[ ! -d $$folder ] || rmdir --ignore-fail-on-non-empty $$folder; done

TARBALL ?= convene-$(VERSION).tar.gz

dist: ## make the release's tarball
	tar --create --gzip --file $(TARBALL) --transform 's|^|convene-$(VERSION)/|S' --sort=name \
		--owner=0 --group=0 --numeric-owner --exclude=__pycache__ --exclude-backups \
		$(wildcard Makefile COPYING README.md CHANGELOG.md include src examples bench tests man .ci .clang-* .gitignore)
