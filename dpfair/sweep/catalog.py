"""The config groups and their options, ours and the user's, as Hydra finds and composes them."""

import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.default_element import GroupDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dpfair.errors import UserError
from dpfair.sweep.options import GROUPS
from dpfair.sweep.sources import make_importable

_PACKAGE = Path(__file__).resolve().parent.parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_UNREADABLE = (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError)


class Catalog:
    """Each option is composed once and on its own, so the cost is the sum of the options and not their product."""

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        folders = dict.fromkeys(Path(folder).expanduser().resolve() for folder in config_dirs)
        self.config_dirs = [folder for folder in folders if folder != CONF]
        _refuse_shadowed(self.config_dirs)
        search_path = create_config_search_path(f"file://{CONF}")
        for folder in self.config_dirs:
            search_path.append("command-line", f"file://{folder}")
        make_importable(str(path) for folder in self.config_dirs for path in (Path.cwd(), folder, folder.parent))
        self._repository = CachingConfigRepository(ConfigRepository(search_path))
        self._options: dict[tuple[str, str], dict[str, Any]] = {}
        primary = self.file("config")
        self.top_level = as_dict(primary)
        self.default_choices = chosen_in(primary)

    def names(self, group: str) -> list[str]:
        return self._repository.get_group_options(group, ObjectType.CONFIG)

    def require(self, group: str, name: str) -> None:
        if name not in (names := self.names(group)):
            close = did_you_mean(name, names)
            yours = "" if close else f" For your own, give --config-dir the folder that holds {group}/{name}.yaml."
            raise UserError(f"There is no {group}={name}.{close} The choices: {', '.join(names)}.{yours}")

    def file(self, path: str) -> ConfigResult:
        """One YAML file, without the files that its `defaults` list names."""
        try:
            loaded = self._repository.load_config(f"{path}.yaml")
        except _UNREADABLE as error:
            raise UserError(f"{path}.yaml cannot be read: {error}") from None
        if loaded is None or not OmegaConf.is_dict(loaded.config):
            raise UserError(f"{path}.yaml must hold keys and values, such as `lr: 0.01`.")
        return loaded

    def option(self, group: str, name: str) -> dict[str, Any]:
        """The values of `group=name`, merged with those it inherits. The result is shared: do not change it."""
        if (group, name) not in self._options:
            self.require(group, name)
            self.file(f"{group}/{name}")
            # Without the slash, Hydra reads `hydra/launcher` as an override of its own default.
            choice = Override(OverrideType.ADD, group.replace("hydra/", "/hydra/"), ValueType.ELEMENT, name)
            merged = OmegaConf.create()
            try:
                for part in create_defaults_list(self._repository, None, [choice], False, False).defaults:
                    loaded = self._repository.load_config(part.config_path or "")
                    if loaded is not None and part.package:
                        OmegaConf.update(merged, part.package, as_dict(loaded))
                    elif loaded is not None:
                        merged.merge_with(as_dict(loaded))
            except _UNREADABLE as error:
                reason = str(error).split("Config search path")[0].strip()
                raise UserError(f"{group}/{name}.yaml cannot be composed: {reason}") from None
            values: Any = OmegaConf.to_container(merged)
            for level in group.split("/"):
                if set(values) - {level}:
                    raise UserError(f"{group}/{name}.yaml sets keys outside `{group}`. Move those to an experiment.")
                values = values.get(level, {})
            self._options[group, name] = values
        return self._options[group, name]


def as_dict(loaded: ConfigResult) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(loaded.config)
    return values


def chosen_in(loaded: ConfigResult) -> dict[str, Any]:
    """The group choices of a file's `defaults` list."""
    entries = [entry for entry in loaded.defaults_list or () if isinstance(entry, GroupDefault)]
    return {str(entry.group).lstrip("/"): entry.value for entry in entries}


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, or nothing."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


def _refuse_shadowed(config_dirs: Sequence[Path]) -> None:
    """Hydra takes the first file of a name and ignores the rest without a word."""
    for index, folder in enumerate(config_dirs):
        if not folder.is_dir():
            raise UserError(f"--config-dir {folder} is not a folder. Give the one that holds optimizer/, model/ etc.")
        for group in (*GROUPS, "experiment", "hydra/launcher"):
            for file in sorted((folder / group).glob("*.yaml")):
                for earlier in (CONF, *config_dirs[:index]):
                    if (earlier / group / file.name).exists():
                        raise UserError(
                            f"{file} would be ignored, because {earlier} already has {group}={file.stem}. Rename it to "
                            f"my_{file.name}, start it with `defaults: [{file.stem}]`, and use {group}=my_{file.stem}."
                        )
