"""A made-up CSV file of 50 columns and any number of rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

SETTING = "dataset=table dataset.target=label dataset.groups=[sex] privacy.epsilon=1"
_BLOCK = 50_000


def write_table(path: Path, rows: int) -> None:
    with pyarrow.csv.CSVWriter(path, _block(0, 1).schema) as writer:
        for start in range(0, rows, _BLOCK):
            writer.write(_block(start, min(_BLOCK, rows - start)))


def _block(start: int, rows: int) -> pa.Table:
    """2 identifiers, free text, 2 dates, 20 continuous and 11 whole numbers, 12 categories, a group and a label."""
    random = np.random.default_rng(start)
    columns = {
        "id": np.arange(start, start + rows),
        "account": [f"{number:016x}" for number in random.integers(1 << 62, size=rows)],
        "note": [f"called about case {number}" for number in random.integers(1 << 40, size=rows)],
        "opened": np.datetime64("2000-01-01") + random.integers(9_000, size=rows),
        "seen": np.datetime64("2020-01-01T00:00:00") + random.integers(10**8, size=rows),
    }
    columns |= {f"real {i}": random.normal(size=rows) * 10.0 ** (i % 5) for i in range(20)}
    columns |= {f"count {i}": random.poisson(2.0**i, rows) for i in range(11)}
    columns |= {f"kind {i}": np.char.add("type ", random.integers(3 + 8 * i, size=rows).astype(str)) for i in range(12)}
    columns["sex"] = random.choice(["Female", "Male"], rows)
    merit = columns["real 0"] + columns["real 1"] / 10 + (columns["kind 0"] == "type 0") + random.logistic(0, 0.3, rows)
    return pa.table(columns | {"label": np.where(merit > 0.5, "yes", "no")})
