"""Adult: does a person in the 1994 US census earn more than $50,000?"""

import io
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import model_validator

from dpfair.data.builtin.base import digest
from dpfair.data.builtin.scaling import Slot, one_hot, standardised, unit_range, unscaled
from dpfair.data.builtin.sources import Source
from dpfair.data.builtin.tabular import Table, Tabular
from dpfair.data.splits import train_test

TRAIN = Source("adult/adult.data", sha256="5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d")
TEST = Source("adult/adult.test", sha256="a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05")
TRAIN_FILE_ROWS = 32_561
COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation", "relationship"),
    *("race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "income"),
)
NUMBERS = ("age", "education-num", "capital-gain", "capital-loss", "hours-per-week")
CATEGORIES = ("workclass", "education", "marital-status", "occupation", "relationship", "native-country")


class Adult(Tabular):
    """The 45,222 rows of Adult that have no missing value."""

    schema_file = "adult.yaml"
    classes = ("<=50K", ">50K")

    encoding: Literal["default", "demelius", "pannekoek"]
    """`default` is a public schema that costs no budget. A paper's name gives its unaccounted preprocessing."""
    target: Literal["income"]
    """The label's column."""
    split: Literal["demelius", "official"]
    """`demelius` tests on a stratified 30%, and `official` on the test file. `encoding=pannekoek` implies it."""

    @model_validator(mode="before")
    @classmethod
    def _pannekoek_uses_the_official_split(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("encoding") == "pannekoek":
            return {**values, "split": "official"}
        return values

    def read(self, data_dir: Path | None) -> Table:
        _title, _, test = TEST.read(data_dir).partition(b"\n")
        frame = pd.read_csv(
            io.BytesIO(TRAIN.read(data_dir) + test),
            names=COLUMNS,
            usecols=[name for name in COLUMNS if name != "fnlwgt"],
            dtype={name: "int32" if name in NUMBERS else "category" for name in COLUMNS},
            skipinitialspace=True,
            na_values="?",
            low_memory=False,
        ).dropna()
        return Table(
            frame,
            outcomes=frame[self.target].isin([">50K", ">50K."]).to_numpy(np.int32),
            fingerprint=digest(TRAIN.sha256, TEST.sha256),
            official_test_rows=int((frame.index >= TRAIN_FILE_ROWS).sum()),
        )

    def split_rows(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        rows = len(table.frame)
        if self.split == "demelius":
            return train_test(rows, stratify=table.outcomes)
        return np.arange(rows - table.official_test_rows), np.arange(rows - table.official_test_rows, rows)

    def paper_slots(self, frame: pd.DataFrame) -> list[Slot]:
        if self.encoding == "pannekoek":
            numbers = [unit_range(frame[name]) for name in NUMBERS]
            return numbers + [one_hot(frame[name]) for name in (*CATEGORIES, "race", "sex")]
        return [
            *(standardised(frame[name], ddof=1) for name in NUMBERS),
            unscaled(frame["race"] != "White"),
            unscaled(frame["sex"] == "Female"),
            *(one_hot(frame[name]) for name in CATEGORIES),
        ]
