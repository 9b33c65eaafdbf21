"""The base of every typed, frozen config object."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(gt=0)]


class Config(BaseModel):
    """A frozen, hashable record. The docstring under a field is its entry in the config reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Choice(Config):
    """One option of a config group. Its YAML file names the class in `_target_` and holds the defaults."""

    name: str
    """The option's file name, such as `dpsgd`. It is filled in when the config is composed."""
