# A test is tests/FOLDER/NAME_test.c (cmocka) or NAME_test.sh (tests/support/tap.sh).
# Those in tests/lab are slow or need root and more packages: `make check-lab` runs them.

TEST_SOURCES := $(wildcard tests/*/*_test.c)
TESTS := $(patsubst %.c,$(BUILD)/%,$(TEST_SOURCES)) $(wildcard tests/*/*_test.sh)
LAB_TESTS := $(filter tests/lab/% $(BUILD)/tests/lab/%,$(TESTS))
QUICK_TESTS := $(filter-out $(LAB_TESTS),$(TESTS))
SUPPORT := $(BUILD)/obj/support.a
CMOCKA_LIBS := $(or $(call libs_of,cmocka),-lcmocka)

$(BUILD)/obj/tests/%.o: EXTRA_CPPFLAGS += -Itests

$(SUPPORT): $(call objects_of,$(wildcard tests/support/*.c))
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(SUPPORT) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter-out $(INTERNAL),$(filter %.o,$^)) $(SUPPORT) $(INTERNAL) \
		$(EXTRA_LIBS) $(CMOCKA_LIBS) $(LIBS) -lm

.PHONY: check check-lab

check: all $(TEST_NEEDS) $(QUICK_TESTS) ## run the tests
	@BUILD=$(BUILD) SANITIZE=$(SANITIZE) tests/run $(QUICK_TESTS)

check-lab: all $(TEST_NEEDS) $(LAB_TESTS) ## run the slow tests: big jobs, MPI, Slurm, RDMA (root)
	@BUILD=$(BUILD) SANITIZE=$(SANITIZE) TEST_SECONDS=600 tests/run $(LAB_TESTS)
