"""ACSEmployment (Ding et al.): is a person in the American Community Survey employed?"""

import hashlib
import zipfile
from collections.abc import Hashable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import field_validator, model_validator

from dpfair.data.builtin.groups import spelt_as
from dpfair.data.builtin.scaling import Slot, one_hot, standardised, unscaled
from dpfair.data.builtin.sources import UNREADABLE, Source, existing, stamp
from dpfair.data.builtin.tabular import Table, Tabular
from dpfair.data.splits import train_test
from dpfair.errors import UserError

URL = "https://www2.census.gov/programs-surveys/acs/data/pums"
FIRST_YEAR = 2014
FEWEST_ROWS = 20
FIPS = {
    "AL": 1, "AK": 2, "AZ": 4, "AR": 5, "CA": 6, "CO": 8, "CT": 9, "DE": 10, "DC": 11, "FL": 12, "GA": 13,
    "HI": 15, "ID": 16, "IL": 17, "IN": 18, "IA": 19, "KS": 20, "KY": 21, "LA": 22, "ME": 23, "MD": 24,
    "MA": 25, "MI": 26, "MN": 27, "MS": 28, "MO": 29, "MT": 30, "NE": 31, "NV": 32, "NH": 33, "NJ": 34,
    "NM": 35, "NY": 36, "NC": 37, "ND": 38, "OH": 39, "OK": 40, "OR": 41, "PA": 42, "RI": 44, "SC": 45,
    "SD": 46, "TN": 47, "TX": 48, "UT": 49, "VT": 50, "VA": 51, "WA": 53, "WV": 54, "WI": 55, "WY": 56, "PR": 72,
}  # fmt: skip
RELATIONSHIP = ("RELP", "RELSHIPP")  # renamed in 2019, with other codes; the schema has both
BINARY = ("DIS", "NATIVITY", "DEAR", "DEYE", "SEX")
CATEGORIES = ("MAR", "ESP", "CIT", "MIG", "MIL", "ANC", "DREM", "RAC1P")
REQUIRED = ("AGEP", "SCHL", *BINARY, *CATEGORIES, "ESR")
RACES = (
    *("White", "Black", "American Indian", "Alaska Native", "Other Native tribes", "Asian", "Pacific Islander"),
    *("Other race", "Two or more races"),
)


class AcsEmployment(Tabular):
    """Every person in one state's 1-year survey, children included, or in a file of that format."""

    schema_file = "acs_employment.yaml"
    classes = ("not employed", "employed")
    meanings: ClassVar = {
        "DEYE": {"1": "Vision difficulty", "2": "No vision difficulty"},
        "DEAR": {"1": "Hearing difficulty", "2": "No hearing difficulty"},
        "DREM": {"1": "Cognitive difficulty", "2": "No cognitive difficulty"},
        "DIS": {"1": "Disability", "2": "No disability"},
        "NATIVITY": {"1": "Native", "2": "Foreign born"},
        "SEX": {"1": "Male", "2": "Female"},
        "RAC1P": {str(code): race for code, race in enumerate(RACES, 1)},
    }

    encoding: Literal["default", "demelius"]
    """`default` is a public schema that costs no budget. `demelius` is that paper's unaccounted preprocessing."""
    target: Literal["ESR"]
    """The label's column. Code 1, a civilian at work, counts as employed."""
    state: str | None
    """A state's two-letter code, DC or PR."""
    year: int | None
    """The survey year: 2014 or later, but not 2020."""
    path: str | None
    """A PUMS person file (.csv, .csv.gz or .zip) to read instead. It clears `state` and `year`."""

    @model_validator(mode="before")
    @classmethod
    def _a_file_has_no_state_or_year(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("path") is not None:
            return {**values, "state": None, "year": None}
        return values

    @model_validator(mode="after")
    def _names_its_rows(self) -> "AcsEmployment":
        if self.path is None and (self.state is None or self.year is None):
            raise UserError("Set both dataset.state and dataset.year, or set dataset.path.")
        return self

    @field_validator("state")
    @classmethod
    def _known_state(cls, state: str | None) -> str | None:
        return state if state is None else spelt_as(state, sorted(FIPS))

    @field_validator("year")
    @classmethod
    def _published_year(cls, year: int | None) -> int | None:
        if year is not None and (year < FIRST_YEAR or year == 2020):
            raise UserError(
                f"The years that load are {FIRST_YEAR} to 2019, and 2021 onwards; 2020 had no standard 1-year "
                "release. For another year, download its person file and set dataset.path."
            )
        return year

    def stamp(self, data_dir: Path | None) -> Hashable:
        return None if self.path is None else stamp(Path(self.path).expanduser())

    def read(self, data_dir: Path | None) -> Table:
        path = self._survey_file(data_dir) if self.path is None else Path(self.path).expanduser()
        frame = _read_persons(path)
        fingerprint = hashlib.sha256(" ".join(frame.columns).encode() + frame.fillna(-1).to_numpy("<f4").tobytes())
        outcomes = (frame["ESR"] == 1).to_numpy(np.int32)
        if len(frame) < FEWEST_ROWS or outcomes.min() == outcomes.max():
            raise UserError(f"{path} needs at least {FEWEST_ROWS} rows, some with ESR 1 (employed) and some without.")
        for name in (*BINARY, *CATEGORIES):
            frame[name] = frame[name].fillna(0).astype("category").cat.rename_categories("{:g}".format)
        return Table(frame, outcomes, fingerprint.hexdigest())

    def split_rows(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        return train_test(len(table.frame), stratify=table.outcomes)

    def paper_slots(self, frame: pd.DataFrame) -> list[Slot]:
        ordinal = [name for name in ("SCHL", *RELATIONSHIP) if name in frame]
        return [
            standardised(frame["AGEP"].fillna(0).astype(np.float64)),
            *(unscaled(frame[name] == "2") for name in BINARY),
            *(one_hot(frame[name].fillna(0)) for name in ordinal),
            *(one_hot(frame[name]) for name in CATEGORIES),
        ]

    def _survey_file(self, data_dir: Path | None) -> Path:
        assert self.state and self.year
        state, folder = self.state.lower(), f"{self.year}/1-Year"
        archive = Source(f"acs/{folder}/csv_p{state}.zip", f"{URL}/{folder}/csv_p{state}.zip")
        if data_dir is not None:
            member = f"psam_p{FIPS[self.state]:02}.csv" if self.year >= 2017 else f"ss{self.year % 100}p{state}.csv"
            if unpacked := existing(data_dir / "acs" / folder / member):
                return unpacked
            unlabelled = sorted([*data_dir.glob("acs/*.csv*"), *data_dir.glob("acs/*.zip")])
            if unlabelled and not archive.find(data_dir):
                raise UserError(
                    f"{data_dir} has no survey for {self.state} in {self.year}, and {unlabelled[0].name} may be from "
                    f"any state and year. To train on that file, add dataset.path={unlabelled[0]}\n"
                    f"For {self.state} in {self.year}, leave data_dir out so that it is downloaded, "
                    f"or save {archive.url} as {data_dir / archive.name}."
                )
        return archive.fetch(data_dir)


def _read_persons(path: Path) -> pd.DataFrame:
    """The task's columns as numbers, in a fixed order, with NaN for a blank."""
    wanted = (*REQUIRED, *RELATIONSHIP)
    if not path.is_file():
        raise UserError(f"dataset.path={path} is not a file. Give the path of a PUMS person file.")
    try:
        with ExitStack() as stack:
            parts = [
                pd.read_csv(
                    part, usecols=lambda name: name.strip().upper() in wanted, dtype=np.float32, skipinitialspace=True
                ).rename(columns=lambda name: name.strip().upper())
                for part in _csv_files(path, stack)
            ]
            frame = pd.concat(parts, ignore_index=True)
    except (*UNREADABLE, ValueError) as error:
        raise UserError(
            f"Cannot read {path} as a PUMS person file: {error}. It must be a CSV of the Census Bureau's numeric codes."
        ) from None
    missing = [name for name in REQUIRED if name not in frame]
    if not any(name in frame for name in RELATIONSHIP):
        missing.append(" or ".join(RELATIONSHIP))
    if missing:
        raise UserError(
            f"{path} lacks the columns {', '.join(missing)}. A PUMS person file is separated by commas and has "
            "these names on its first line. For another layout, use dataset=table."
        )
    frame = frame[[name for name in wanted if name in frame]].dropna(how="all")
    return frame.where(np.isfinite(frame))


def _csv_files(path: Path, stack: ExitStack) -> list[Path | IO[bytes]]:
    if path.suffix.lower() != ".zip":
        return [path]
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in sorted(archive.namelist()) if name.lower().endswith(".csv") and "__MACOSX" not in name]
    if not names:
        raise ValueError("it holds no .csv file")
    return [stack.enter_context(archive.open(name)) for name in names]
