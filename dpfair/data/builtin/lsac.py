"""LSAC: does a law student pass the bar exam?"""

import io
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from dpfair.data.builtin.base import digest
from dpfair.data.builtin.scaling import Slot, standardised, standardised_one_hot
from dpfair.data.builtin.sources import Source
from dpfair.data.builtin.tabular import Table, Tabular

URL = (
    "https://raw.githubusercontent.com/lucweytingh/ARL-UvA/"
    "d654a2291e00e10ed801d14d7c547deb864ed05d/data/datasets/law_school"
)
FILES = (
    Source("lsac/train.csv", f"{URL}/train.csv", "4b1dfbd7c1aa2bb327a636e74506fa8a4e48c3d1dfb82caebf29b1f9975498d5"),
    Source("lsac/test.csv", f"{URL}/test.csv", "55f7dbf8589e219acedfab6d0c8977b8d87d3ee3b6dd0d79d3aaef8b8f72517a"),
)
NUMBERS = ("zfygpa", "zgpa", "DOB_yr", "weighted_lsat_ugpa", "cluster_tier", "family_income", "lsat", "ugpa")
CATEGORIES = ("isPartTime", "sex", "race")


class Lsac(Tabular):
    """The National Longitudinal Bar Passage Study, as prepared by Lahoti et al."""

    schema_file = "lsac.yaml"
    classes = ("Failed_or_not_attempted", "Passed")

    encoding: Literal["default", "demelius"]
    """`default` is a public schema that costs no budget. `demelius` is that paper's unaccounted preprocessing."""
    target: Literal["pass_bar"]
    """The label's column."""

    def read(self, data_dir: Path | None) -> Table:
        frame = pd.read_csv(
            io.BytesIO(b"\n".join(file.read(data_dir) for file in FILES)),
            names=(*NUMBERS, *CATEGORIES, self.target),
            dtype=dict.fromkeys((*CATEGORIES, self.target), "category"),
            na_filter=False,
        )
        outcomes = (frame[self.target] == "Passed").to_numpy(np.int32)
        return Table(frame, outcomes, digest(*(file.sha256 for file in FILES)))

    def paper_slots(self, frame: pd.DataFrame) -> list[Slot]:
        numbers = [standardised(frame[name]) for name in NUMBERS]
        return numbers + [standardised_one_hot(frame[name]) for name in CATEGORIES]
