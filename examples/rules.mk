# The examples use the public headers alone. Those named fabric_* need libfabric too.

EXAMPLE_SOURCES := $(filter-out $(if $(call have,libfabric),,examples/fabric_%),$(wildcard examples/*.c))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(EXAMPLE_SOURCES))
TEST_NEEDS += $(EXAMPLES)

$(BUILD)/obj/examples/fabric_%.o: EXTRA_CPPFLAGS += $(call cflags_of,libfabric)
$(BUILD)/examples/fabric_%: EXTRA_LIBS += $(call libs_of,libfabric)

$(EXAMPLES): $(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(SHARED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $< -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../lib' -lconvene $(EXTRA_LIBS)

# examples/ucc is built by its own CMakeLists.txt, against an installed convene.
TIDY_FLAGS += -idirafter $(shell tests/lab/conda-prefix ucc 2>/dev/null)/include

.PHONY: examples
examples: $(EXAMPLES) ## build the examples
