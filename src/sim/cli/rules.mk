# The tests link every file here but main.c.
SIM_PLAY := $(call objects_of,$(filter-out %/main.c,$(wildcard src/sim/cli/*.c)))

PROGRAMS += $(BUILD)/bin/convene-sim
$(BUILD)/bin/convene-sim: $(SIM_PLAY) $(call objects_of,src/sim/cli/main.c)
