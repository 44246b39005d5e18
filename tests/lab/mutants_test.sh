#!/usr/bin/env bash
# Checks that some test catches each bug that tests/sim/mutants.txt plants.
exec tests/sim/mutants.sh
