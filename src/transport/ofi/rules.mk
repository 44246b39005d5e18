# The libfabric module. Nothing but the module links libfabric.

LIBS += -ldl

# The loader knows the installed module's folder, so a new LIBDIR compiles it again.
$(BUILD)/obj/module-dir: FORCE_MODULE_DIR
	@mkdir -p $(@D)
	@echo '$(LIBDIR)' | cmp -s - $@ || echo '$(LIBDIR)' >$@
.PHONY: FORCE_MODULE_DIR
$(BUILD)/obj/src/transport/ofi_load.o: $(BUILD)/obj/module-dir
$(BUILD)/obj/src/transport/ofi_load.o: EXTRA_CPPFLAGS += -DMODULE_DIR='"$(LIBDIR)/convene"'
