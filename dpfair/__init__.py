"""Train under differential privacy, measure what it costs each group, and win the cost back."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dpfair.errors import UserError
    from dpfair.publish.make import make_release
    from dpfair.publish.model import load_release
    from dpfair.sweep.api import load, run
    from dpfair.sweep.study import Study

__all__ = ["Study", "UserError", "load", "load_release", "make_release", "run"]

# Each is imported when it is first used, so that a command pays only for what it needs.
_HOMES = {
    "Study": "dpfair.sweep.study",
    "UserError": "dpfair.errors",
    "load": "dpfair.sweep.api",
    "load_release": "dpfair.publish.model",
    "make_release": "dpfair.publish.make",
    "run": "dpfair.sweep.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpfair' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
