import shlex

import pytest
from analysis.synthetic import AWKWARD, Builder, setting

from dpfair.analysis.command import command
from dpfair.analysis.settings import scopes_of
from dpfair.sweep.compose import compose_runs

TEXTS = [
    *AWKWARD,
    ">50K",
    "größe",
    "a,b",
    "it's",
    'say "no"',
    "$(touch x); `y`",
    "${oc.env:HOME}",
    "[a b]",
    "c:\\",
    "007",
]


def composed(**keys):
    table = {"dataset": "table", "dataset__path": "a.csv", "dataset__target": "y", "dataset__groups": "[sex]"}
    (scope,) = scopes_of(Builder().add(setting(**table | keys)).frames()[0])
    program, overrides = (words := shlex.split(command(scope.settings[0])))[:3], words[3:]
    assert program == ["python", "-m", "dpfair.train"]
    return compose_runs(overrides).runs


@pytest.mark.parametrize("text", TEXTS)
def test_the_command_carries_any_text(text):
    (run,) = composed(dataset__positive=text)
    assert run.dataset.positive == text


def test_the_command_carries_lists_and_numbers():
    (run,) = composed(dataset__groups="[marital status,'a,b',O'Brien]", lr=1e-4, epsilon=0.1, optimizer__epochs=20.0)
    assert run.dataset.groups == ("marital status", "a,b", "O'Brien")
    assert (run.optimizer.lr, run.optimizer.epochs, run.privacy.epsilon, run.privacy.delta) == (1e-4, 20, 0.1, 1e-5)
    assert run.model.hidden == (256, 256)
