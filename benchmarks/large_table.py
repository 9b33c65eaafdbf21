"""Time `release` and `predict` on a made-up CSV file of a million rows by 50 columns. Needs Linux or macOS.

python benchmarks/large_table.py [--rows 1000000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

BLOCK = 50_000
MOST_SECONDS, MOST_BYTES = 120, 4e9


def block(start: int, rows: int) -> pa.Table:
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


def measure(module: str, *arguments: object, output: Path) -> tuple[float, float]:
    started = time.perf_counter()
    with output.open("wb") as file:
        process = subprocess.Popen([sys.executable, "-m", f"dpfair.{module}", *map(str, arguments)], stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(process.returncode)
    seconds, peak = time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{module}: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak memory {peak / 1e9:.2f} GB")
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        table, out, printed = (Path(scratch) / name for name in ("table.csv", "release", "printed"))
        with pyarrow.csv.CSVWriter(table, block(0, 1).schema) as writer:
            for start in range(0, rows, BLOCK):
                writer.write(block(start, min(BLOCK, rows - start)))
        print(f"{rows:,} rows by {block(0, 1).num_columns} columns, {table.stat().st_size / 1e6:.0f} MB", flush=True)
        setting = "dataset=table dataset.target=label dataset.groups=[sex] privacy.epsilon=1"
        seconds, peak = measure("release", *setting.split(), f"dataset.path={table}", f"out={out}", output=printed)
        print(printed.read_text(encoding="utf-8"))
        measure("predict", out, table, output=printed)
    sys.exit(0 if seconds < MOST_SECONDS and peak < MOST_BYTES else 1)


if __name__ == "__main__":
    main()
