# The miniature resource manager of examples/minirm, whose daemon needs libuv.

MINIRM := $(if $(call have,libuv),$(addprefix $(BUILD)/examples/minirm/,controller daemon))
TEST_NEEDS += $(MINIRM) $(BUILD)/tests/sim/service_schedules_test
TIDY_FLAGS += $(call cflags_of,libuv)

$(BUILD)/obj/examples/minirm/daemon.o: EXTRA_CPPFLAGS += $(call cflags_of,libuv)
$(BUILD)/examples/minirm/daemon: EXTRA_LIBS += $(call libs_of,libuv)

$(MINIRM): $(BUILD)/%: $(BUILD)/obj/%.o $(STATIC)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(EXTRA_LIBS) $(LIBS)

examples: $(MINIRM)
