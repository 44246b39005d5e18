# This builds the resource manager of examples/minirm, whose daemon needs libuv and libconvene-pmix.

MINIRM := $(if $(and $(call have,libuv),$(call have,'pmix >= 4.1')),\
	$(addprefix $(BUILD)/examples/minirm/,controller daemon))
TEST_NEEDS += $(MINIRM) $(BUILD)/tests/sim/service_schedules_test
TIDY_FLAGS += $(call cflags_of,libuv)

minirm_objects = $(patsubst %,$(BUILD)/obj/examples/minirm/%.o,$1)
$(call minirm_objects,daemon tasks): EXTRA_CPPFLAGS += $(call cflags_of,libuv)
$(BUILD)/examples/minirm/controller: $(call minirm_objects,controller commands journal)
$(BUILD)/examples/minirm/daemon: $(call minirm_objects,daemon tasks) $(BUILD)/lib/libconvene-pmix.so
$(BUILD)/examples/minirm/daemon: private EXTRA_LIBS += -lconvene-pmix $(call libs_of,libuv)

$(MINIRM): $(SHARED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) -L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../../lib' $(EXTRA_LIBS) \
		-lconvene

examples: $(MINIRM)
