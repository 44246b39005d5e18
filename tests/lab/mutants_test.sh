#!/usr/bin/env bash
# Each planted bug is caught.
exec tests/sim/mutants.sh
