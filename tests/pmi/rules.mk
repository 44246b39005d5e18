# The lab tests start these programs under other launchers.

TEST_NEEDS += $(BUILD)/tests/pmi/member

ifneq ($(call has_slurm_header,pmi2.h),)
TEST_NEEDS += $(BUILD)/tests/pmi/libpmi2_client
$(BUILD)/tests/pmi/libpmi2_client: private EXTRA_LIBS += -lpmi2
endif
