#!/bin/sh
# Installs the last commit as a wheel and from git, each in a new environment, and builds a table's bitstream there.
set -eu
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for way in wheel git; do
    mkdir "$work/$way" && cd "$work/$way"
    "$PYTHON" -m venv env
    package="git+file://$source"
    if [ $way = wheel ]; then
        env/bin/pip wheel --quiet --no-deps "$package"
        package=$(ls ./*.whl)
    fi
    env/bin/pip install --quiet --no-compile "$package"
    PATH="$PWD/env/bin:$PATH" "$source/examples/table_to_bitstream/run.sh"
    test -s out/cancer/bitstream/cancer.bin -a -s out/cancer/report.html
    # That run compiled the search. One from the cache must give the same design.
    env/bin/sheffer train cancer.csv --target diagnosis --max-luts 20 --board icebreaker -o out/again
    cmp out/cancer/design.json out/again/design.json
    cd "$work" && rm -rf "$way"
done
