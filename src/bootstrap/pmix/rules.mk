# The PMIx client is a module that is loaded only under a launcher that speaks PMIx.

ifneq ($(call have,pmix),)
MODULES += $(BUILD)/lib/convene/convene-pmix-client.so
else
LEFT_OUT += "the PMIx client, so Open MPI's mpirun cannot start convene on several hosts (needs libpmix-dev)"
endif

$(BUILD)/obj/src/bootstrap/pmix/%.o: EXTRA_CPPFLAGS += $(call cflags_of,pmix)

$(BUILD)/lib/convene/convene-pmix-client.so: src/transport/ofi/module.map \
		$(call objects_of,src/bootstrap/pmix/client.c src/base/error.c)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script=$< -o $@ $(filter %.o,$^) $(call libs_of,pmix)
