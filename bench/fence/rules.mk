# This benchmark compares the fences of convene-run with Slurm's own.

FENCE_CLIENTS := $(BUILD)/bench/fence-pmix $(BUILD)/bench/fence-pmi2

$(BUILD)/obj/bench/fence/pmix.o: private EXTRA_CPPFLAGS += $(call cflags_of,pmix)
$(BUILD)/bench/fence-pmix: private FENCE_LIBS = $(call libs_of,pmix)
$(BUILD)/bench/fence-pmi2: private FENCE_LIBS = -lpmi2

$(FENCE_CLIENTS): $(BUILD)/bench/fence-%: $(BUILD)/obj/bench/fence/main.o $(BUILD)/obj/bench/fence/%.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FENCE_LIBS)

.PHONY: race-fence
race-fence: all $(FENCE_CLIENTS) ## race PMIx and PMI-2 fences against Slurm's (root)
	@BUILD=$(BUILD) bench/fence/race
