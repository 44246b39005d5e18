# Set-up, installation and release. Read after every rules.mk, so the parts are complete.

.PHONY: deps install uninstall dist

deps: ## install the packages that the goals after it need (alone: the build and the tests)
	@CC='$(CC)' PKG_CONFIG='$(PKG_CONFIG)' src/package/deps $(filter-out deps,$(GOALS))

# Programs find the library with no variable set: outside the loader's own folders, convene.pc
# gives them an rpath. RPATH= leaves it out.
RPATH ?= $(filter-out /lib /lib64 /lib/%-linux-gnu /usr/lib /usr/lib64 /usr/lib/%-linux-gnu,$(LIBDIR))
HEADERS := $(wildcard include/*.h include/convene/*.h)
PAGES := $(wildcard man/*.[1-8])
DOCDIR ?= $(PREFIX)/share/doc/convene
DOCUMENTS := COPYING $(wildcard examples/*.c examples/*/*.[ch])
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

install: all $(BUILD)/convene.pc $(INSTALLS) ## install under PREFIX (and DESTDIR)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR) $(wildcard include/*.h)
	install -D -m 644 -t $(DESTDIR)$(INCLUDEDIR)/convene $(wildcard include/convene/*.h)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR)/pkgconfig $(BUILD)/convene.pc
	install -m 644 -t $(DESTDIR)$(LIBDIR) $(STATIC)
	install -m 755 -t $(DESTDIR)$(LIBDIR) $(SHARED).$(VERSION)
	ln -sf libconvene.so.$(VERSION) $(DESTDIR)$(LIBDIR)/libconvene.so.$(MAJOR)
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
		$(addprefix $(LIBDIR)/,pkgconfig/convene.pc libconvene.a libconvene.so \
			libconvene.so.$(MAJOR) libconvene.so.$(VERSION) $(addprefix convene/,$(notdir $(MODULES)))))
	@for page in $(notdir $(PAGES)); do rm -f $(DESTDIR)$(MANDIR)/man$${page##*.}/$$page; done
	@$(page_names) | while read -r page section name; do \
		rm -f $(DESTDIR)$(MANDIR)/man$$section/$$name.$$section; done
	@for folder in $(addprefix $(DESTDIR),$(INCLUDEDIR)/convene $(LIBDIR)/convene \
		$(addprefix $(DOCDIR)/,$(sort $(dir $(wildcard examples/*/*.c))) examples) $(DOCDIR)); do \
		[ ! -d $$folder ] || rmdir --ignore-fail-on-non-empty $$folder; done

TARBALL ?= convene-$(VERSION).tar.gz

dist: ## make the release's tarball
	tar --create --gzip --file $(TARBALL) --transform 's|^|convene-$(VERSION)/|S' --sort=name \
		--owner=0 --group=0 --numeric-owner --exclude=__pycache__ --exclude-backups \
		$(wildcard Makefile COPYING README.md include src examples bench tests man .ci .clang-* .gitignore)
