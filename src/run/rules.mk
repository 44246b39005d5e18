# convene-run

PROGRAMS += $(BUILD)/bin/convene-run

# libconvene-pmix, once loaded, must call the very copy of convene that made its context. So the
# program holds all of its own, and exports it.
$(BUILD)/bin/convene-run: $(call objects_of,$(wildcard src/run/*.c) $(LIB_SOURCES))
$(BUILD)/bin/convene-run: private EXTRA_LIBS += -Wl,--dynamic-list=src/run/exports.list

$(BUILD)/obj/src/run/pmix_host.o: $(BUILD)/libdir
$(BUILD)/obj/src/run/pmix_host.o: private EXTRA_CPPFLAGS += -DLIBRARY_DIR='"$(LIBDIR)"'
