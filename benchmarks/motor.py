"""Simulated measurements of an interior permanent-magnet motor, from a d-q model. No real motor was measured."""

import numpy as np
import pandas as pd

_POLE_PAIRS = 4


def motor_table(rows: int = 8000, seed: int = 0) -> pd.DataFrame:
    """With saturation and cross-saturation, magnets and copper that follow the temperature, and 0.3% of noise."""
    random = np.random.default_rng(seed)
    d, q, rpm, celsius = random.uniform([-200, -250, 0, 20], [0, 250, 9000, 140], (rows, 4)).T
    magnet = 0.075 * (1 - 0.0011 * (celsius - 20))
    flux_d = (magnet + 2.2e-4 * d) / (1 + 0.12 * (q / 250) ** 2)
    flux_q = 6.0e-4 * q / np.sqrt(1 + (q / 210) ** 2 + 0.25 * (d / 200) ** 2)
    hertz = _POLE_PAIRS * rpm / 60
    copper = 1.5 * 0.012 * (1 + 0.00393 * (celsius - 20)) * (d**2 + q**2)
    iron = (55 * hertz + 0.11 * hertz**2) * (flux_d**2 + flux_q**2)
    truths = {"torque_nm": 1.5 * _POLE_PAIRS * (flux_d * q - flux_q * d), "loss_w": copper + iron + 2e-6 * rpm**2}
    noisy = {name: y + 0.003 * y.std() * random.normal(size=rows) for name, y in truths.items()}
    return pd.DataFrame({"id_a": d, "iq_a": q, "speed_rpm": rpm, "temperature_c": celsius, **noisy})
