# libFuzzer targets are NAME_fuzz.c, with a seed on each line of seeds/NAME in printf's escapes.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SUPPORT := $(call objects_of,tests/fuzz/wires.c tests/fuzz/workload.c tests/support/scratch.c)

$(BUILD)/%-fuzzer: $(BUILD)/obj/tests/fuzz/%_fuzz.o $(FUZZ_SUPPORT) $(INTERNAL)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(EXTRA_LIBS) $(LIBS)

$(BUILD)/status-fuzzer: $(call objects_of,src/status/visit.c src/status/screen.c)
$(BUILD)/status-fuzzer: EXTRA_LIBS += $(call libs_of,jansson)

$(BUILD)/tests/real/versions_test: $(FUZZ_SUPPORT)

.PHONY: fuzz fuzzers

fuzzers:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' CFLAGS='-O1 -gline-tables-only' \
		SANITIZE=fuzzer-no-link,address,undefined $(FUZZ_TARGETS:%=$(BUILD)/fuzz/%-fuzzer)

fuzz: fuzzers ## fuzz each parser for FUZZ_SECONDS (or only FUZZ_TARGETS); needs clang
	@for name in $(FUZZ_TARGETS); do \
		tests/fuzz/run $(BUILD)/fuzz $$name $(BUILD)/fuzz/corpus/$$name \
			-max_total_time=$(FUZZ_SECONDS) || exit; done
