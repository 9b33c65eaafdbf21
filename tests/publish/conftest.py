import random
import secrets

import pytest
from table.people import ROLES, SHORT, people

import dpfair


def fix_keys(patch):
    """A release takes no seed, so tests repeat only if the operating system's keys do."""
    patch.setattr(secrets, "randbits", random.Random(0).getrandbits)


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    fix_keys(monkeypatch)


@pytest.fixture
def release(tmp_path):
    """Makes a release of a frame."""
    made = []

    def make(frame, *overrides):
        out = tmp_path / f"release-{len(made)}"
        made.append(out)
        return dpfair.make_release([*ROLES, *SHORT, f"out={out}", *overrides], data=frame)

    return make


@pytest.fixture(scope="session")
def fair(tmp_path_factory):
    out = tmp_path_factory.mktemp("fair") / "release"
    with pytest.MonkeyPatch.context() as patch:
        fix_keys(patch)
        return dpfair.make_release([*ROLES, "fairness=thresholds", f"out={out}"], data=people(6_000))
