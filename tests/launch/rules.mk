# What the launcher's tests run. The MPI programs are built by the lab tests, once for each MPI.

TEST_NEEDS += $(BUILD)/tests/launch/member
TIDY_FLAGS += $(call cflags_of,mpich)

ifneq ($(call have,pmix),)
TEST_NEEDS += $(BUILD)/tests/launch/pmix_client $(BUILD)/tests/launch/pmix_host
$(BUILD)/obj/tests/launch/pmix_client.o: private EXTRA_CPPFLAGS += $(PMIX_CFLAGS)

# These two are linked as their users would link them.
$(BUILD)/tests/launch/pmix_client: $(BUILD)/obj/tests/launch/pmix_client.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $< $(PMIX_LIBS)

$(BUILD)/tests/launch/pmix_host: $(BUILD)/obj/tests/launch/pmix_host.o $(PMIX_GLUE) $(SHARED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../../lib'
endif

.PHONY: check-conda
check-conda: all ## run the MPI tests on conda-forge's MPICH and Open MPI (needs micromamba)
	@for mpi in mpich openmpi; do \
		prefix=$(abspath $(BUILD))/conda/$$mpi; \
		[ -d $$prefix ] || micromamba create -q -y -p $$prefix -c conda-forge $$mpi || exit; \
		LD_RUN_PATH=$$prefix/lib MPICC=$$prefix/bin/mpicc \
			MPICH_CC='$(CC)' OMPI_CC='$(CC)' BUILD=$(BUILD) TEST_SECONDS=600 \
			tests/run tests/lab/run_$${mpi}_test.sh || exit; \
	done
