PROGRAMS += $(BUILD)/bin/convene-bench
$(BUILD)/bin/convene-bench: $(call objects_of,bench/main.c bench/measure.c bench/member.c)

TIDY_FLAGS += -Ibench
$(BUILD)/obj/bench/%.o $(BUILD)/obj/tests/unit/measure_test.o: EXTRA_CPPFLAGS += -Ibench
$(BUILD)/tests/unit/measure_test: $(call objects_of,bench/measure.c)
