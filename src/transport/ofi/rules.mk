# This builds the libfabric module. Nothing but the module links libfabric.

LIBS += -ldl

$(BUILD)/obj/src/transport/module.o: $(BUILD)/libdir
$(BUILD)/obj/src/transport/module.o: EXTRA_CPPFLAGS += -DMODULE_DIR='"$(LIBDIR)/convene"'

HAVE_FABRIC := $(call have,libfabric)
FABRIC_CFLAGS := $(call cflags_of,libfabric)
FABRIC_LIBS := $(call libs_of,libfabric)
OFI_MODULE := $(BUILD)/lib/convene/convene-ofi.so
OFI_OBJECTS := $(call objects_of,$(wildcard src/transport/ofi/*.c))
OFI_SHARED_PARTS := src/transport/ofi/module.map $(call objects_of,src/base/error.c \
	src/base/port_range.c src/base/text.c src/transport/tcp/address.c src/transport/tcp/interfaces.c)
LINK_OFI_MODULE = mkdir -p $(@D) && $(LINK) -shared -Wl,--version-script=$(filter %.map,$^) \
	-o $@ $(filter %.o,$^) $(FABRIC_LIBS)

ifdef HAVE_FABRIC
MODULES += $(OFI_MODULE)
TIDY_FLAGS += $(FABRIC_CFLAGS)
else
LEFT_OUT += "transport=ofi, since libfabric (libfabric-dev) was not found"
endif

$(OFI_OBJECTS): EXTRA_CPPFLAGS += $(FABRIC_CFLAGS)
$(OFI_MODULE): $(OFI_OBJECTS) $(OFI_SHARED_PARTS)
	$(LINK_OFI_MODULE)
