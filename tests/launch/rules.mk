# The launcher's tests run these programs. The lab tests build the MPI programs, once for each MPI.

TEST_NEEDS += $(BUILD)/tests/launch/member
TIDY_FLAGS += $(call cflags_of,mpich)

ifneq ($(PMIX_GLUE),)
PMIX_TESTERS := $(addprefix $(BUILD)/tests/launch/,pmix_client pmix_host pmix_jobs)
TEST_NEEDS += $(PMIX_TESTERS)
PMIX_CLIENT_OBJECTS := $(addprefix $(BUILD)/obj/tests/launch/,pmix_client.o pmix_scenes.o)
$(PMIX_CLIENT_OBJECTS): private EXTRA_CPPFLAGS += $(PMIX_CFLAGS)

# These are linked as their users would link them.
$(BUILD)/tests/launch/pmix_client: $(PMIX_CLIENT_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(PMIX_LIBS)

$(filter-out %_client,$(PMIX_TESTERS)): $(BUILD)/%: $(BUILD)/obj/%.o $(PMIX_GLUE) $(SHARED)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../../lib'
endif

# $(call conda_prefix,NAME,PACKAGE) installs it unless it is there, and sets the shell's $prefix.
conda_prefix = prefix=$(abspath $(BUILD))/conda/$1; [ -d $$prefix ] || \
	micromamba create -q -y -p $$prefix --override-channels -c conda-forge $2 || exit

.PHONY: check-conda
check-conda: all $(PMIX_TESTERS) ## test on conda-forge's MPICH, Open MPI and libpmix (needs micromamba)
	@for release in 5.0 6.1; do \
		$(call conda_prefix,libpmix$$release,libpmix=$$release); \
		LD_LIBRARY_PATH=$$prefix/lib BUILD=$(BUILD) tests/run tests/real/pmix_test.sh || exit; \
	done
	@for mpi in mpich openmpi; do \
		$(call conda_prefix,$$mpi,$$mpi); \
		LD_RUN_PATH=$$prefix/lib MPICC=$$prefix/bin/mpicc \
			MPICH_CC='$(CC)' OMPI_CC='$(CC)' BUILD=$(BUILD) TEST_SECONDS=600 \
			tests/run tests/lab/run_$${mpi}_test.sh || exit; \
	done
