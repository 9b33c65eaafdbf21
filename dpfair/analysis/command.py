"""The command that trains a setting again, quoted first for Hydra and then for the shell."""

import contextlib
import json
import re
import shlex
from typing import Any

from dpfair.analysis.settings import Setting

_WORD = re.compile(r"[A-Za-z0-9_./+-]+")
_LIST_ITEM = re.compile(r"""('(?:\\.|[^'\\])*')(?=[,\]])|[^\[\],]+""")
_NEVER_LISTS = ("dataset.path", "dataset.target", "dataset.positive", "dataset.person", "dataset.sheet")


def _word(text: str) -> str:
    if _WORD.fullmatch(text):
        return text
    # Backslashes are escapes only before an interpolation or a quote.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), text) + "'"


def _structure(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_structure(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_structure, value)) + "]"
    return _word(value) if isinstance(value, str) else json.dumps(value)


def _hydra(key: str, text: str) -> str:
    if key not in _NEVER_LISTS:
        if text.startswith("[") and text.endswith("]"):
            return _LIST_ITEM.sub(lambda item: item[1] or _word(item[0]), text)
        if text.startswith('{"'):
            with contextlib.suppress(ValueError):
                return _structure(json.loads(text))
    return _word(text)


def _argument(key: str, text: str) -> str:
    argument = f"{key}={_hydra(key, text)}"
    # shlex's way with Hydra's quotes is safe but hard to read.
    return f'"{argument}"' if "'" in argument and not re.search(r'[$`"\\!]', argument) else shlex.quote(argument)


def command(setting: Setting) -> str:
    """Every key is spelt out, so the command does not depend on the defaults."""
    config = dict(setting.config)
    if setting.scope.config["folds"] != "5":
        config["folds"] = setting.scope.config["folds"]
    groups = list(dict.fromkeys(key.split(".")[0] for key in config))
    keys = sorted(config, key=lambda key: (groups.index(key.split(".")[0]), "." in key))
    return " ".join(["python -m dpfair.train", *(_argument(key, config[key]) for key in keys)])
