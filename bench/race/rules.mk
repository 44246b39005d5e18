# This builds the race. A peer that is not installed is left out, and race.py says so.

RACERS := $(BUILD)/race
RACER_OBJECTS := $(call objects_of,bench/race/racer.c bench/measure.c)
HAVE_GLOO := $(wildcard /usr/include/gloo/config.h /usr/local/include/gloo/config.h)
PEER_RACERS := $(if $(call have,ompi-c),$(RACERS)/openmpi) $(if $(HAVE_GLOO),$(RACERS)/gloo) \
	$(if $(call have,mpich),$(RACERS)/mpich) $(RACERS)/yield.so
# `make race-peers` installs these releases, which are newer than the system's.
PREFIXES := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/convene
NEWER_RACERS := $(foreach name,openmpi5 mpich5,\
	$(if $(wildcard $(PREFIXES)/$(name)/include/mpi.h),$(RACERS)/$(name)))
PYTHON ?= python3
RACE_TOOL = BUILD=$(BUILD) $(PYTHON) -B bench/race
TIDY_FLAGS += $(call cflags_of,mpich)

$(RACERS)/convene: $(call objects_of,bench/race/convene.c bench/member.c) $(RACER_OBJECTS) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBS)

$(RACERS)/floor: $(call objects_of,bench/race/floor.c) $(RACER_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

$(RACERS)/openmpi: MPI := ompi-c
$(RACERS)/mpich: MPI := mpich
$(RACERS)/openmpi $(RACERS)/mpich: bench/race/mpi.c $(RACER_OBJECTS)
	@mkdir -p $(@D)
	$(COMPILE) -Ibench $(call cflags_of,$(MPI)) $(LDFLAGS) -o $@ $^ $(call libs_of,$(MPI))

$(RACERS)/openmpi5 $(RACERS)/mpich5: bench/race/mpi.c $(RACER_OBJECTS)
	@mkdir -p $(@D)
	$(COMPILE) -Ibench -isystem $(PREFIXES)/$(@F)/include $(LDFLAGS) -o $@ $^ \
		-L$(PREFIXES)/$(@F)/lib -Wl,-rpath,$(PREFIXES)/$(@F)/lib -lmpi

$(RACERS)/yield.so: bench/race/yield.c
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -shared -o $@ $<

$(RACERS)/gloo: bench/race/gloo.cc $(RACER_OBJECTS)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -Iinclude -Isrc -Ibench -Wall -Wextra $(if $(WERROR),-Werror) $(SANITIZERS) \
		-pthread $(CFLAGS) $(LDFLAGS) -o $@ $^ -lgloo

.PHONY: racers race-peers race plots calibrate

check-lab: racers

racers: $(RACERS)/convene $(RACERS)/floor $(PEER_RACERS) $(NEWER_RACERS) \
	$(BUILD)/bin/convene-run

race-peers: ## install conda-forge's Open MPI 5 and MPICH 5 for the race (needs micromamba)
	tests/lab/conda-prefix openmpi5 openmpi=5
	tests/lab/conda-prefix mpich5 mpich=5

race: racers $(BUILD)/bin/convene-sim ## race convene against its peers, and publish that (RACE=--help for options)
	@$(RACE_TOOL)/race.py $(RACE)

plots: $(BUILD)/bin/convene-sim ## redraw all plots and tables of bench/README.md, the simulated ones too
	@$(RACE_TOOL)/publish.py

calibrate: $(BUILD)/bin/convene-sim ## compare the simulator's loopback model with the last race
	@$(RACE_TOOL)/simulate.py $(CALIBRATE)
