"""COMPAS: is a defendant in Broward County arrested again?"""

import io
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dpfair.data.builtin.base import digest
from dpfair.data.builtin.scaling import Slot, standardised, standardised_one_hot
from dpfair.data.builtin.sources import Source
from dpfair.data.builtin.tabular import Table, Tabular
from dpfair.data.splits import train_test

FILE = Source("compas/compas.csv", sha256="6052b8347b9671372e3c7e433432b8113d41ef6cbaa9c619d46e2ba023704dc0")
NUMBERS = ("juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count", "age")
CATEGORIES = ("c_charge_degree", "c_charge_desc", "age_cat", "sex")


class Compas(Tabular):
    """ProPublica's two-year file, without the COMPAS scores themselves."""

    schema_file = "compas.yaml"
    classes = ("0", "1")

    encoding: Literal["default", "demelius"]
    """`default` is a public schema that costs no budget. `demelius` is that paper's unaccounted preprocessing."""
    target: Literal["is_recid", "two_year_recid"]
    """The label's column: 1 for a new arrest at any time, or within two years."""

    def read(self, data_dir: Path | None) -> Table:
        text = dict.fromkeys((*CATEGORIES, "race"), "category")
        frame = pd.read_csv(io.BytesIO(FILE.read(data_dir)), dtype=text, na_filter=False)
        # Demelius et al. join two files that were split this way, and take the second's first row for a header.
        first, second = train_test(len(frame), seed=42)
        frame = frame.iloc[np.concatenate([first, second[1:]])]
        return Table(frame, frame[self.target].to_numpy(), digest(FILE.sha256))

    def paper_slots(self, frame: pd.DataFrame) -> list[Slot]:
        race = frame["race"].where(frame["race"].isin(["African-American", "Caucasian"]), "Other")
        return [
            *(standardised(frame[name]) for name in NUMBERS),
            *(standardised_one_hot(frame[name]) for name in CATEGORIES),
            standardised_one_hot(race),
        ]
