SIM_SCENARIO := $(call objects_of,tests/sim/scenario.c tests/sim/schedule.c) $(SIM_PLAY)
SOAK := $(BUILD)/tests/sim/soak
SOAK_FIRST ?= 1
SOAK_COUNT ?= 100000

$(SOAK): $(SIM_SCENARIO)
$(patsubst %.c,$(BUILD)/%,$(wildcard tests/sim/*_test.c)): $(SIM_SCENARIO) \
	$(call objects_of,tests/sim/expect.c)

$(BUILD)/tests/sim/inspect_test: EXTRA_LIBS += $(call libs_of,jansson)
$(BUILD)/tests/sim/later_release_test: private EXTRA_LIBS += -Wl,--wrap=convene_sim_new

.PHONY: soak mutants

soak: $(SOAK) $(BUILD)/bin/convene-sim ## run 100,000 seeded fault schedules (SOAK_FIRST, SOAK_COUNT)
	$(SOAK) $(SOAK_FIRST) $(SOAK_COUNT)

mutants: ## break a copy of the code in many ways, and show that the tests notice
	CC='$(CC)' tests/sim/mutants.sh
