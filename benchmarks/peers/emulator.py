"""Rows a second of alkaid's emulator, on every core: python emulator.py LOGIC.json ROWS.npz COUNT"""

import sys
import timeit

import numpy as np
from alkaid.types import CombLogic

logic, rows = CombLogic.load(sys.argv[1]), np.load(sys.argv[2])["x_test"]
rows = np.resize(rows.clip(-3.9, 3.9), (int(sys.argv[3]), rows.shape[1]))
print(len(rows) / min(timeit.repeat(lambda: logic.predict(rows, n_threads=0), number=1, repeat=3)))
