"""`python -m dpfair.release`: train one model on all rows, and write a folder that may be shared."""

import shlex
import sys

from dpfair import cli

_EPILOG = """example:
  python -m dpfair.release dataset=table dataset.path=loans.csv dataset.target=default 'dataset.groups=[sex]' \\
      privacy.epsilon=1 fairness=thresholds out=loans-model

It takes the overrides of `python -m dpfair.train`, with one value each."""


def main() -> None:
    arguments = cli.parser("release", "Train a private model and write a folder that may be shared.", _EPILOG).read()

    from rich.console import Console
    from rich.progress import Progress
    from rich.table import Table
    from rich.text import Text

    from dpfair.publish.card import figure_rows
    from dpfair.publish.make import publish

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Training", total=1)
        published = publish(
            arguments.overrides,
            None,
            arguments.config_dirs,
            tell=lambda notice: print(f"Note: {notice}", file=sys.stderr),
            progress=lambda share: bar.advance(task, share),
        )
    release = published.release
    header, rows = figure_rows(release.encoding, published.figures)
    positive = f", positive label {release.labels[1]!r}" if len(release.labels) == 2 else ""
    table = Table(*header, title=Text(f"Noisy figures on the training rows{positive}"))
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 140).print(table)
    ledger = release.privacy
    print(f"Released to {release.folder} with epsilon {ledger['epsilon']:.4g}, delta {ledger['delta']:g}.")
    print(f"Predict with: python -m dpfair.predict {shlex.quote(str(release.folder))} FILE")


if __name__ == "__main__":
    cli.run_command(main)
