"""The command that trains a setting again, quoted first for Hydra and then for the shell."""

import re
import shlex

from dpfair.analysis.settings import Setting

_WORD = r"[A-Za-z0-9_./+-]+"
_BARE = re.compile(rf"{_WORD}|\[(?:{_WORD}(?:, ?{_WORD})*)?\]")


def _quoted(value: str) -> str:
    value = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value) + "'"


def _hydra(value: str) -> str:
    if _BARE.fullmatch(value):
        return value
    if value.startswith("[") and value.endswith("]"):
        return (
            "["
            + ",".join(item if re.fullmatch(_WORD, item) else _quoted(item) for item in value[1:-1].split(","))
            + "]"
        )
    return _quoted(value)


def command(setting: Setting) -> str:
    """Every key is spelt out, so the command does not depend on the defaults."""
    config = dict(setting.config)
    if setting.scope.config["folds"] != "5":
        config["folds"] = setting.scope.config["folds"]
    groups = list(dict.fromkeys(key.split(".")[0] for key in config))
    keys = sorted(config, key=lambda key: (groups.index(key.split(".")[0]), "." in key))
    return shlex.join(["python", "-m", "dpfair.train", *(f"{key}={_hydra(config[key])}" for key in keys)])
