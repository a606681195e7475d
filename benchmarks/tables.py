"""Default builds of every table of a quantity in a folder, beside gradient boosting on the same split.

python benchmarks/tables.py DATA_FOLDER [--seed N]

Each CSV file in DATA_FOLDER/tabular has its target in the last column.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from measuring import print_head, print_row, report_in, sheffer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split
from splits import classification_tables


def boosting_score(frame: pd.DataFrame, seed: int) -> float:
    x, test_x, y, test_y = train_test_split(frame.iloc[:, :-1], frame.iloc[:, -1], test_size=0.2, random_state=seed)
    return HistGradientBoostingRegressor(random_state=0).fit(x, y).score(test_x, test_y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print_head("Table", "Rows × columns", "Test score", "Boosting", "LUT4", "Estimate", "Cycles", "ns", "Build")
    for path in sorted(set(arguments.data.glob("tabular/*.csv")) - set(classification_tables(arguments.data))):
        frame = pd.read_csv(path)
        with TemporaryDirectory() as folder:
            run = sheffer("build", path, "--target", frame.columns[-1], "--seed", arguments.seed, "-o", folder)
            report = report_in(Path(folder))
        score, timing = report["score"], report["timing"]
        print_row(
            path.stem,
            f"{len(frame):,} × {frame.shape[1] - 1}",
            f"R² {score['r2']:.3f}",
            f"{boosting_score(frame, arguments.seed):.3f}",
            *(report["area"]["lut4"], report["estimate"]["lut4"], timing["latency_cycles"]),
            *(f"{timing['latency_ns']:.1f}", f"{run.seconds:.0f} s"),
        )


if __name__ == "__main__":
    main()
