#!/bin/sh
# From rules to a proof on the Verilog.
set -eu
here=$(dirname "$0")

python "$here/../cancer_table.py" cancer.csv
cp "$here/guarded.yaml" .
sheffer train guarded.yaml -o out/guarded
sheffer export out/guarded
sheffer prove out/guarded

# Nothing promises this one. The command fails, and leaves a row that breaks it, which the Verilog then answers.
sheffer prove out/guarded --rule '`worst radius` < 20 -> benign' || test $? = 1
sheffer predict out/guarded out/guarded/counterexamples.csv --engine rtl
sheffer report out/guarded
