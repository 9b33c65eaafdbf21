"""`python -m dpfair.audit`: test a setting's privacy claim against what its training step really does."""

import sys
from collections.abc import Sequence

from dpfair import cli
from dpfair.errors import UserError

_EPILOG = """examples:
  python -m dpfair.audit optimizer=dpsgd
  python -m dpfair.audit optimizer=dpsgd_f fairness=rate_constraint privacy.epsilon=1
  python -m dpfair.audit --config-dir my_conf optimizer=my_rule

It takes the overrides of `python -m dpfair.train`, with one value each, and writes nothing.
The exit status is 1 if a measurement contradicts the claim."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.parser("audit", "Plant canaries in the training step, and test the claimed epsilon.", _EPILOG)
    parser.add_argument(
        "--secure", action="store_true", help="draw noise and batches as a release does, without a seed"
    )
    arguments = parser.read(argv)

    from dpfair.auditing.findings import audit
    from dpfair.sweep.compose import compose_runs

    composed = compose_runs(arguments.overrides, arguments.config_dirs)
    if len(composed.runs) > 1:
        raise UserError(f"This is {len(composed.runs):,} runs, but an audit is of one. Give one value for each key.")
    if composed.options.dry_run or composed.slurm:
        raise UserError("An audit runs at once on this machine. Leave out dry_run and hydra/launcher.")
    for notice in composed.notices:
        print(f"Note: {notice}", file=sys.stderr)
    device = "cpu"
    if composed.device != "auto":
        from dpfair.sweep.machine import find_devices

        device = find_devices(composed.device)[0]
    findings = audit(composed.runs[0], device, arguments.secure)
    print(findings)
    return 1 if findings.faults else 0


if __name__ == "__main__":
    cli.run_command(main)
