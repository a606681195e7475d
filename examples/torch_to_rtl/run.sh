#!/bin/sh
# From a torch model of your own to checked Verilog.
set -eu
here=$(dirname "$0")

python "$here/iris.py" out/iris
sheffer simulate out/iris
sheffer report out/iris  # For area and latency, run `sheffer synth out/iris` first.
