# These rules check the code itself. .ci/run calls them.

.PHONY: everything tidy abi check-abi coverage

everything: all $(TEST_NEEDS) $(TESTS) racers ## build all code, tests and benchmarks too

TIDY_FILES ?= $(sort $(shell find src tests bench examples -name '*.c' -o -name '*.cc'))

tidy: ## run clang-tidy (on TIDY_FILES, or all)
	@$(MAKE) -k --no-print-directory --output-sync $(TIDY_FILES:%=tidy/%)

tidy/%.c: FORCE
	@clang-tidy --quiet $*.c -- $(OWN_CPPFLAGS) -Itests $(TIDY_FLAGS) -fno-caret-diagnostics

tidy/%.cc: FORCE
	@clang-tidy --quiet $*.cc -- -std=c++17 -Iinclude -Isrc $(TIDY_FLAGS) -fno-caret-diagnostics

# A description holds what the public headers define, and nothing behind an opaque handle.
ABIS := $(patsubst $(BUILD)/lib/%.so,$(BUILD)/%.abi,$(SHARED) $(PMIX_GLUE))

$(ABIS): $(BUILD)/%.abi: $(BUILD)/lib/%.so
	@readelf -S $< | grep -q debug_info || { echo 'the ABI is read from a build with -g' >&2; exit 1; }
	abidw --headers-dir include --drop-private-types --exported-interfaces-only --no-corpus-path \
		--no-comp-dir-path --no-show-locs --no-elf-needed --no-architecture --type-id-style hash \
		--out-file $@ $<

abi: $(ABIS) ## record the libraries' ABI, for a release
	for abi in $(^F:.abi=); do cp $(BUILD)/$$abi.abi src/package/abi/$$abi.so.$(VERSION).abi; done

check-abi: $(ABIS) ## compare the libraries with the ABI of every release
	@for abi in $(^F:.abi=); do for old in src/package/abi/$$abi.so.*.abi; do \
		src/package/compare-abi $$old $(BUILD)/$$abi.abi || exit; done; done

coverage: ## measure the tests' line and branch coverage of src/
	@[ ! -d $(BUILD)/coverage ] || find $(BUILD)/coverage -name '*.gcda' -delete
	$(MAKE) check BUILD=$(BUILD)/coverage CC=gcc CFLAGS='-O1 -g --coverage -fprofile-update=atomic'
	gcovr --filter src/ --exclude-unreachable-branches --exclude-lines-by-pattern '\s*assert\(.*' \
		--html-details $(BUILD)/coverage/index.html --txt --print-summary $(BUILD)/coverage/obj
