"""`python -m dpfair.predict RELEASE FILE`: a CSV of predictions and scores, one row for each row of the file."""

import io
import sys
from pathlib import Path

from dpfair import cli

_EPILOG = """The score is the probability of the positive label or, with more than two labels, of the predicted one.
Columns may come in any order, and those that the model does not use are ignored."""


def main() -> None:
    parser = cli.parser("predict", "Print a release's predictions for a table, as CSV.", _EPILOG, overrides=False)
    parser.add_argument("release", type=Path, metavar="RELEASE", help="a folder that dpfair.release wrote")
    parser.add_argument("file", type=Path, metavar="FILE", help="a CSV, TSV, Parquet or Excel file")
    parser.add_argument("--keep", action="append", default=[], metavar="COLUMN", help="also print this column")
    parser.add_argument("--sheet", help="the sheet of a workbook")
    parser.add_argument("--charset", default="utf-8", help="of a text file, such as cp1252")
    parser.add_argument("--decimal", choices=["point", "comma"], help="the decimal mark in 1.234 and 1,234")
    parser.add_argument("--dates", choices=["day_first", "month_first"], help="how to read 01/02/2024")
    arguments = parser.read()

    import numpy as np
    import pandas as pd

    from dpfair.data.table.files import Dialect
    from dpfair.publish.model import load_release
    from dpfair.text import write_csv

    release = load_release(arguments.release)
    dialect = Dialect(**{key: getattr(arguments, key) for key in Dialect.model_fields})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    labels = np.array(release.labels, object)
    batches = release.stream(
        arguments.file,
        dialect,
        lambda notice: print(f"Note: {notice}", file=sys.stderr),
        option="--",
        keep=arguments.keep,
    )
    for number, batch in enumerate(batches):
        scores = batch.probabilities[:, 1] if len(labels) == 2 else batch.probabilities.max(axis=1)
        kept = [batch.sheet[name].spellings.take(batch.sheet[name].index).tolist() for name in arguments.keep]
        columns = [labels[batch.predictions], scores.astype(np.float64).round(6), *kept]
        frame = pd.DataFrame(dict(enumerate(columns))).set_axis(["prediction", "score", *arguments.keep], axis=1)
        write_csv(frame, sys.stdout, header=number == 0)


if __name__ == "__main__":
    cli.run_command(main)
