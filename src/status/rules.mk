# convene-status

ifneq ($(call have,jansson),)
PROGRAMS += $(BUILD)/bin/convene-status
TEST_NEEDS += $(BUILD)/tests/launch/straggler
else
LEFT_OUT += "convene-status (needs libjansson-dev)"
endif
TIDY_FLAGS += $(call cflags_of,jansson)

$(BUILD)/bin/convene-status: $(call objects_of,$(wildcard src/status/*.c))
$(BUILD)/bin/convene-status: EXTRA_LIBS += $(call libs_of,jansson)
$(BUILD)/obj/src/status/%.o: private EXTRA_CPPFLAGS += $(call cflags_of,jansson)

$(BUILD)/tests/real/observers_test: $(call objects_of,src/status/visit.c)
$(BUILD)/tests/unit/screen_test: $(call objects_of,src/status/screen.c)
$(BUILD)/tests/unit/screen_test: EXTRA_LIBS += $(call libs_of,jansson)
