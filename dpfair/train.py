"""Train one model or a sweep, and show what privacy cost each group."""

import gc
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dpfair import cli

if TYPE_CHECKING:
    from dpfair.sweep.compose import Composer

EXAMPLES = """\
the five most common commands:
  # one private model, with a table per group
  python -m dpfair.train dataset=compas optimizer=dpsgd

  # a sweep with and without privacy; repeat the command to resume it
  python -m dpfair.train --multirun optimizer=sgd,dpsgd optimizer.lr=0.01,0.1 folds=5

  # your own table
  python -m dpfair.train dataset=table dataset.path=loans.csv \\
      dataset.target=default dataset.positive=yes 'dataset.groups=[sex,race]'

  # a whole study; add dry_run=true for its size, or hydra/launcher=slurm
  python -m dpfair.train --multirun experiment=demelius dataset=adult

  # tables, figures and report.html, from any study
  python -m dpfair.aggregate outputs/demelius-adult

common keys (--cfg job shows them all):
  privacy.epsilon  optimizer.lr  optimizer.batch_size  optimizer.epochs
  optimizer.clip  model.hidden  fairness.metric  fairness.bound
  out  seed  folds  device  workers  data_dir
"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("train", str(__doc__), EXAMPLES, add_help=False)
    parser.add_argument("-h", "--help", action="store_true", help="show this help and the groups' choices")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values such as optimizer.lr=0.01,0.1")
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="show the config instead of training")
    parser.add_argument("-p", "--package", metavar="GROUP", help="with --cfg, show only this group")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in each ${...}")
    parser.add_argument("--dry-run", action="store_true", help="the same as dry_run=true")
    arguments = parser.read(argv)
    if arguments.help:
        print(parser.format_help() + _choices(arguments.config_dirs))
        return 0

    from dpfair.sweep.compose import Composer

    composer = Composer(arguments.overrides + ["dry_run=true"] * arguments.dry_run, arguments.config_dirs)
    if arguments.cfg:
        print(composer.as_yaml(arguments.cfg, arguments.package, arguments.resolve), end="")
        return 0
    return _train(composer, arguments.multirun)


def _train(composer: "Composer", multirun: bool) -> int:
    composed = composer.compose(multirun)

    from dpfair.sweep import twin
    from dpfair.sweep.summary import show_study
    from dpfair.sweep.sweep import carry_out, prepare

    gc.freeze()  # what is imported stays: neither the collector nor a forked worker need go through it again
    gc.enable()
    study = carry_out(prepare(composed, multirun))
    if study is None:
        return 0
    groups, command = None, ""
    if composed.options.compare and twin.is_one_private_setting(composed) and len(study.groups):
        groups = twin.twin_groups(composed)
        command = twin.comparison_command(composed) if groups is None else ""
    show_study(study, groups, command)
    return 1 if len(study.missing) else 0


def _choices(config_dirs: Sequence[str]) -> str:
    import textwrap

    from dpfair.sweep.catalog import Catalog
    from dpfair.sweep.options import GROUPS

    catalog = Catalog(config_dirs)
    lines = [f"  {group}: {' '.join(catalog.names(group))}" for group in (*GROUPS, "experiment")]
    return "\nthe groups' choices:\n" + "\n".join(textwrap.fill(line, 80, subsequent_indent="      ") for line in lines)


if __name__ == "__main__":
    gc.disable()  # until the imports are done
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cli.run_command(main)
