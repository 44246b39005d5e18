# The strict copy of the libfabric module: see strict.h.

STRICT_MODULE := $(BUILD)/tests/fabric/convene-ofi.so
STRICT_OBJECTS := $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/strict/%,$(OFI_OBJECTS))
FABRIC_TEST_FLAGS := -DHAVE_FABRIC=$(if $(HAVE_FABRIC),1,0)
TIDY_FLAGS += $(FABRIC_TEST_FLAGS)
TEST_NEEDS += $(if $(HAVE_FABRIC),$(STRICT_MODULE))

$(BUILD)/obj/tests/fabric/%.o: EXTRA_CPPFLAGS += -Itests $(FABRIC_CFLAGS) $(FABRIC_TEST_FLAGS)

$(BUILD)/obj/strict/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(FABRIC_CFLAGS) -DSTRICT_MODULE=1 -include tests/fabric/strict.h -MMD -MP -c -o $@ $<

$(STRICT_MODULE): $(STRICT_OBJECTS) $(BUILD)/obj/tests/fabric/strict.o $(OFI_SHARED_PARTS)
	$(LINK_OFI_MODULE)
