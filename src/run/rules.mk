# convene-run

PROGRAMS += $(BUILD)/bin/convene-run
$(BUILD)/bin/convene-run: $(call objects_of,$(wildcard src/run/*.c))
