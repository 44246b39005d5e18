# convene-run

PROGRAMS += $(BUILD)/bin/convene-run

# The static library shows only its public names. libconvene-pmix, once loaded, must call the very
# copy of convene that made its context, so the program exports them.
$(BUILD)/bin/convene-run: $(call objects_of,$(wildcard src/run/*.c)) $(BASE) $(STATIC)
	@mkdir -p $(@D)
	$(BRIEFLY) $(LINK) -o $@ $^ -Wl,--dynamic-list=src/run/exports.list $(LIBS) \
		$(or $(call libs_of,hwloc),-lhwloc)

$(BUILD)/obj/src/run/binding.o: private EXTRA_CPPFLAGS += $(call cflags_of,hwloc)

$(BUILD)/obj/src/run/pmix_host.o: $(BUILD)/libdir
$(BUILD)/obj/src/run/pmix_host.o: private EXTRA_CPPFLAGS += -DLIBRARY_DIR='"$(LIBDIR)"'
