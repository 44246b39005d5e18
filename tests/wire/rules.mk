$(BUILD)/tests/wire/recorded_test: $(call objects_of,tests/wire/script.c)
