#!/bin/sh
# A formula of two 12-bit ADC channels, inside a Verilog project. The project's own bench needs Icarus Verilog.
set -eu
here=$(dirname "$0")

sheffer build "$here/celsius.yaml" -o out/celsius
iverilog -o out/bench "$here/bench.v" "$here/thermostat.v" out/celsius/rtl/celsius.v
vvp out/bench
