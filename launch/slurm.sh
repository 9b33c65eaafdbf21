#!/usr/bin/env bash
# Submit a sweep and its aggregation job to SLURM, and give the prompt back.
#   launch/slurm.sh experiment=demelius dataset=adult hydra.launcher.partition=gpu
# It takes the arguments of `python -m dpfair.train`. Site settings are in conf/hydra/launcher/slurm.yaml.
# PYTHON names the interpreter, which the nodes must see too. The default is the checkout's .venv, or else `python`.
set -euo pipefail

if (($# == 0)); then
    echo "usage: $0 KEY=VALUE...   for example: $0 experiment=demelius dataset=adult" >&2
    exit 2
fi

python=python
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
[[ -z ${VIRTUAL_ENV:-} && -x $checkout/.venv/bin/python ]] && python=$checkout/.venv/bin/python

exec "${PYTHON:-$python}" -m dpfair.train --multirun hydra/launcher=slurm hydra.launcher.wait=false "$@"
