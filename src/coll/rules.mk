LIB_SOURCES += $(wildcard src/coll/*/*.c)

ESTIMATE := $(BUILD)/bench/estimate

$(ESTIMATE): $(call objects_of,bench/models/estimate.c) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS) -lm

.PHONY: models

models: $(ESTIMATE) $(BUILD)/bin/convene-sim ## compare auto with the forced algorithms on simulated clusters (MODELS_FLAGS)
	bench/models/compare.py --build $(BUILD) $(MODELS_FLAGS)
