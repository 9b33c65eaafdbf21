"""The figures that the papers print. README.md in this folder credits each file."""

from pathlib import Path

import pandas as pd


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv"))
