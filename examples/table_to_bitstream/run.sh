#!/bin/sh
# From a CSV file to a bitstream for an iCEBreaker.
set -eu
here=$(dirname "$0")

python "$here/../cancer_table.py" cancer.csv
sheffer build cancer.csv --target diagnosis --max-luts 20 --board icebreaker -o out/cancer
sheffer predict out/cancer cancer.csv > out/answers.csv

# With the board plugged in:
#   sheffer flash out/cancer
#   sheffer predict out/cancer cancer.csv --port /dev/ttyUSB1
