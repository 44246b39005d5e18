# The example SPANK plugin gets its symbols from Slurm at load time. Slurm has no pkg-config file.

SPANK := $(BUILD)/examples/spank_convene.so
has_slurm_header = $(if $(filter slurm,$(WITHOUT)),,$(shell \
	$(CC) $(CPPFLAGS) -E -include slurm/$1 -x c /dev/null >/dev/null 2>&1 && echo yes))

$(SPANK): $(call objects_of,$(wildcard examples/spank/*.c)) $(STATIC)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs,ALL -o $@ $^ $(LIBS) -lmunge

.PHONY: spank
spank: $(SPANK) ## build the example Slurm plugin (needs Slurm's and MUNGE's headers)

ifneq ($(and $(call has_slurm_header,spank.h),$(call have,munge)),)
TEST_NEEDS += $(SPANK)
endif
