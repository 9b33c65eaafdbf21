"""Join studies, finished or not, and write their tables, figures and report.html."""

import sys
from collections.abc import Sequence
from pathlib import Path

from dpfair import cli
from dpfair.errors import UserError

EXAMPLES = """\
examples:
  python -m dpfair.aggregate outputs/demelius-adult
  python -m dpfair.aggregate outputs/demelius-adult outputs/demelius-lsac --out both
"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("aggregate", str(__doc__), EXAMPLES, overrides=False)
    parser.add_argument("studies", nargs="+", metavar="STUDY", help="a train command's `out`, or an exported folder")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write; the one study, or outputs/joined")
    words = sys.argv[1:] if argv is None else argv
    arguments = parser.read([f"--{word}" if word.startswith("out=") else word for word in words])

    from dpfair.sweep.progress import count, say
    from dpfair.sweep.study import load
    from dpfair.sweep.summary import show_missing, show_notices

    study = load(arguments.studies)
    say(f"{count(study.finished, 'finished run')} in {', '.join(arguments.studies)}.")
    show_notices(study.notices)
    show_missing(study)
    if not study.finished:
        raise UserError("No run has finished yet, so there is nothing to report.")
    inputs = [Path(name).expanduser().resolve() for name in arguments.studies]
    out = (arguments.out or (study.folder if len(inputs) == 1 else Path("outputs/joined"))).expanduser()
    if (prefix := _prefix(out, inputs)) is not None:
        study.export(out, prefix)
        say(f"Every current run: {out / f'{prefix}results.csv'}")
    say(f"Report: {study.report(out)}")
    return 0


def _prefix(out: Path, inputs: list[Path]) -> str | None:
    """How to name the joined tables so that they replace only an earlier aggregation's. None if they are not needed."""
    from dpfair.sweep.store import Store

    if Store(out).exists():
        return "all_" if (out / "results.csv").exists() else ""
    if out.resolve() in [path.parent if path.is_file() else path for path in inputs]:
        return "all_" if len(inputs) > 1 else None
    taken = any(out.glob("results.csv*")) or (out / "groups.csv").exists()
    return "all_" if taken and not (out / "report.html").exists() else ""


if __name__ == "__main__":
    cli.run_command(main)
