"""Measure dpfair beside Opacus, and write the tables of docs/speed.md. Leave the machine idle meanwhile."""

import argparse

import pandas as pd

from benchmarks import commands, methods, steps
from benchmarks.measure import HERE
from results.refresh import filled

PAGE = HERE.parent / "docs" / "speed.md"
SECTIONS = {
    "cpu": steps.on_a_cpu,
    "gpu": steps.on_a_gpu,
    "methods": methods.per_method,
    "overhead": methods.outside_training,
    "commands": commands.training,
    "studies": commands.studies,
    "tables": commands.tables,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    for name in parser.parse_args().only:
        table = pd.DataFrame(SECTIONS[name]())
        print(table.to_string(index=False), end="\n\n", flush=True)
        PAGE.write_text(filled(PAGE.read_text("utf-8"), {name: table}), "utf-8")


if __name__ == "__main__":
    main()
