#!/bin/sh
# A new model onto a running fabric. Give an iCEBreaker's serial device, or a simulated board stands in for it.
set -eu
board="--tiles 1x1 --board icebreaker --range a=1:4 b=1:4 --max-nrmse 0.01"

sheffer train --formula "a*b" $board -o out/product
sheffer export out/product
if [ $# = 1 ]; then
    device=$1
    sheffer synth out/product
    sheffer flash out/product
else
    rm -f out/device && mkfifo out/device
    sheffer emulate out/product > out/device &
    trap "kill $!" EXIT
    read -r device < out/device
fi
printf 'a,b\n2,3\n3,1.5\n' > out/rows.csv
sheffer predict out/product out/rows.csv --port "$device"

# The same Verilog, and a new program. Nothing is synthesized or flashed.
sheffer train --formula "a/b" $board -o out/ratio
sheffer export out/ratio
sheffer predict out/ratio out/rows.csv --port "$device"
