# This builds the strict copy of the libfabric module: see strict.h.

STRICT_MODULE := $(BUILD)/tests/fabric/convene-ofi.so
STRICT_OBJECTS := $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/strict/%,$(OFI_OBJECTS))
FABRIC_TEST_FLAGS := -DHAVE_FABRIC=$(if $(HAVE_FABRIC),1,0)
TIDY_FLAGS += $(FABRIC_TEST_FLAGS)
TEST_NEEDS += $(if $(HAVE_FABRIC),$(STRICT_MODULE)) $(BUILD)/tests/fabric/member \
	$(addprefix $(BUILD)/tests/fabric/,conformance_test rules_test choice_test)

$(BUILD)/obj/tests/fabric/%.o: EXTRA_CPPFLAGS += -Itests $(FABRIC_CFLAGS) $(FABRIC_TEST_FLAGS)

$(BUILD)/obj/strict/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(FABRIC_CFLAGS) -DSTRICT_MODULE=1 -include tests/fabric/strict.h -MMD -MP -c -o $@ $<

$(STRICT_MODULE): $(STRICT_OBJECTS) $(BUILD)/obj/tests/fabric/strict.o $(OFI_SHARED_PARTS)
	$(LINK_OFI_MODULE)

VERBS_SPY := $(BUILD)/tests/fabric/verbs_spy.so
TEST_NEEDS += $(VERBS_SPY)

$(VERBS_SPY): tests/fabric/verbs_spy.c
	@mkdir -p $(@D)
	$(CC) -O1 -shared -fPIC -o $@ $< -ldl

.PHONY: check-verbs check-libfabric2

FABRIC_JOB_NEEDS := all $(BUILD)/tests/fabric/member $(BUILD)/tests/fabric/conformance_test
STRICT_NEEDS := $(STRICT_MODULE) $(BUILD)/tests/fabric/rules_test $(BUILD)/tests/fabric/choice_test

check-verbs: $(FABRIC_JOB_NEEDS) $(VERBS_SPY) ## test verbs on soft-RoCE (first: tests/lab/rdma-lab --install)
	@BUILD=$(BUILD) VERBS_CONFORMANCE=1 TEST_SECONDS=600 tests/run tests/lab/verbs_test.sh

check-libfabric2: $(FABRIC_JOB_NEEDS) $(STRICT_NEEDS) ## test on conda-forge's libfabric 2.x (needs micromamba)
	@tests/lab/libfabric2 --install >/dev/null
	@BUILD=$(BUILD) tests/run tests/lab/libfabric2_test.sh
