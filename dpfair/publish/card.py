"""The model card. It is given only what is public or paid for, and never the rows."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dpfair.config import Choice
from dpfair.data.encoding import Steps
from dpfair.data.table.encoding import Column, TableEncoding
from dpfair.publish.figures import Figures, Z
from dpfair.runs.fit import Fitted

WEAK_MODEL = (
    "Allowing for noise and overfitting, this model is not clearly more accurate than always predicting the commonest "
    "label. The table may be too small for its budget: a declared schema (dataset.schema), fewer columns or a larger "
    "privacy.epsilon would help. A study with optimizer=sgd,dpsgd shows its accuracy on new rows."
)


@dataclass(frozen=True)
class Provenance:
    """How a release came about, in public terms."""

    choices: dict[str, Choice]  # without the dataset, which holds paths
    people: float  # the noisy count
    people_noise: float
    per_person: bool  # whether a column says which rows are one person's
    declared: tuple[str, ...]
    notices: tuple[str, ...]


def write_card(encoding: TableEncoding, fitted: Fitted, figures: Figures, made: Provenance) -> str:
    target, labels = encoding.target.name, encoding.target.level_names
    positive = f" The positive label is {_text(labels[1])}." if len(labels) == 2 else ""
    by_group = " It also needs the group columns, since each group has its own threshold."
    low, high = (max(made.people + sign * Z * made.people_noise, 0) for sign in (-1, 1))
    notes = [*made.notices, *fitted.notices]
    sections = [
        f"# Model card: {_text(target)}",
        f"This model predicts {_text(target)}, which is one of: {_list(labels)}.{positive} It was trained with "
        f"dpfair under differential privacy, on about {low:,.0f} to {high:,.0f} people.",
        "" if figures.beats_baseline else f"**Warning.** {_text(WEAK_MODEL)}",
        "```\npython -m dpfair.predict THIS_FOLDER new.csv\n```",
        "The new table needs the input columns below, in any order." + by_group * fitted.decision.needs_group,
        "## Privacy",
        _guarantee(fitted, made),
        "## Figures",
        "These are of the training rows, so new people may fare somewhat worse. They come from one noisy histogram "
        "that the ledger pays for. ± is in points and covers 95% of that noise.",
        _table(*figure_rows(encoding, figures)),
        f"Always predicting {_text(labels[figures.commonest])} has an accuracy of {figures.baseline}. "
        f"The groups come from: {_list(column.name for column in encoding.groups.columns)}.",
        "## Inputs",
        _table(["Column", "Read as"], [[column.name, _reading(column)] for column in encoding.inputs]),
        "A missing or unknown value has an input of its own. Rows without a label, or with one that is not listed "
        "above, are not trained on. Rows whose group is blank or too rare count under 'No group' and in no gap.",
        "## Settings",
        _table(["Key", "Value"], [row for group, choice in made.choices.items() for row in _settings(group, choice)]),
        "## Notices\n\n" + "\n".join(f"- {_text(note)}" for note in notes) if notes else "",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def figure_rows(encoding: TableEncoding, figures: Figures) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the table of figures."""
    overall = figures.rates()
    rows = [["Everyone", "", *map(str, overall.values())]]
    for group, name in enumerate([*encoding.groups.names, "No group"]):
        share = figures.share(group)
        if group < len(encoding.groups.names) or share.value > 2 * share.margin:
            rows.append([name, str(share), *map(str, figures.rates(group).values())])
    rows.append(["Largest gap", "", *(str(figures.gap(name) or "too few") for name in overall)])
    return ["Group", "Share", *overall], rows


def _guarantee(fitted: Fitted, made: Provenance) -> str:
    ledger = fitted.ledger
    unit = "one person, with all their rows," if made.per_person else "one row"
    parts = [[query.name, f"{query.noise_multiplier:.4g}", f"{query.delta:.2g}"] for query in ledger.queries]
    training = f"training: {ledger.training.steps:,} steps at a sampling rate of {ledger.training.sample_rate:.3g}"
    parts.append([training, f"{ledger.training.noise_multiplier:.4g}", "0"])
    declared = f", and the declared values or edges of {_list(made.declared)}" if made.declared else ""
    limits = [
        "Settings that were tuned in a study of the same data are not covered, and nor are that study's results.",
        "Each further release from the same people adds its own epsilon and delta.",
        "An attempt that was refused or thrown away has spent budget too, if its outcome guided the next one.",
        *([] if made.per_person else ["A person who has several rows is less protected than epsilon says."]),
    ]
    return "\n\n".join(
        [
            f"Everything in this folder together is differentially private with **epsilon {ledger.epsilon:.4g}** and "
            f"**delta {ledger.delta:g}**, for adding or removing {unit} of the table. Noise and sampling came from "
            "ChaCha20, keyed by the operating system. `privacy.json` has the exact ledger.",
            _table(["Part", "Noise multiplier", "Delta for hiding rare values"], parts),
            "**Assumed public:** the settings; the column names; the file's dialect (character set, sheet, separator, "
            f"header line and decimal mark){declared}.",
            "**Not covered:**\n\n" + "\n".join(f"- {limit}" for limit in limits),
        ]
    )


def _reading(column: Column) -> str:
    if not isinstance(column.levels, Steps):
        return f"{len(column.levels.values)} categories"
    order = f", {column.order.replace('_', ' ')}" if column.order else ""
    return f"{'dates' if column.dates else 'numbers'} in {len(column.levels.edges) + 1} steps{order}"


def _settings(group: str, choice: Choice) -> list[list[str]]:
    # Text may be a path, and a Literal's text cannot be.
    values = choice.model_dump(exclude={"name"})
    shown = {key: value for key, value in values.items() if not re.search(r"[/\\]|Path\(", repr(value))}
    return [
        [group, choice.name],
        *([f"{group}.{key}", _as_typed(value)] for key, value in shown.items() if value is not None),
    ]


def _as_typed(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=str) if isinstance(value, tuple | bool) else str(value)


def _text(text: str) -> str:
    """Users' text, made inert in Markdown and in the HTML that it may become."""
    return re.sub(r"[\\`*_\[\]|~$@]|:(?=//)", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def _list(items: Iterable[str]) -> str:
    return ", ".join(map(_text, items))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
