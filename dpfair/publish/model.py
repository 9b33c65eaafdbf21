"""A release, loaded for prediction."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import ValidationError

from dpfair.data.dataset import NO_GROUP
from dpfair.data.table.cells import DateOrder, keys_of
from dpfair.data.table.encoding import TableEncoding
from dpfair.data.table.files import Dialect, Source
from dpfair.data.table.frames import cell_text
from dpfair.data.table.misfits import Misfits
from dpfair.data.table.sheet import Sheet, read_batches
from dpfair.engine.predict import probabilities
from dpfair.errors import UserError
from dpfair.fairness.decision import Decision
from dpfair.models.network import Network, Weights
from dpfair.publish import folder as layout

People: TypeAlias = pd.DataFrame | str | PathLike[str]


@dataclass(frozen=True, eq=False)
class Scored:
    """A batch of rows. Classes are in the order of the release's `labels`."""

    sheet: Sheet
    probabilities: np.ndarray
    predictions: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Release:
    """A released model, with scikit-learn's interface for DataFrames and files.

    The keywords `sheet`, `charset`, `decimal` and `dates` settle what a file leaves open.
    """

    folder: Path
    encoding: TableEncoding
    network: Network
    weights: Weights
    decision: Decision
    privacy: dict[str, Any]  # the ledger
    card: str

    def __repr__(self) -> str:
        return f"Release({str(self.folder)!r}, epsilon={self.privacy['epsilon']:.4g}, delta={self.privacy['delta']:g})"

    @property
    def labels(self) -> tuple[str, ...]:
        """As the training table spells them. Of two, the second is the positive one."""
        return self.encoding.target.level_names

    @property
    def classes_(self) -> np.ndarray:
        """The labels in sorted order, as numbers or booleans if that is what they all are."""
        return np.sort(_typed(self.labels))

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that `predict` needs."""
        return np.array(self._needed(decide=True), object)

    def predict(self, X: People, **dialect: Any) -> np.ndarray:
        """One label per row, after the mitigation."""
        return _typed(self.labels)[np.concatenate([part.predictions for part in self._all(X, dialect, decide=True)])]

    def predict_proba(self, X: People, **dialect: Any) -> np.ndarray:
        """A column per entry of `classes_`. Group thresholds act later, so `predict` may not be the argmax."""
        chances = np.concatenate([part.probabilities for part in self._all(X, dialect, decide=False)])
        return chances[:, np.argsort(_typed(self.labels))].astype(np.float64)

    def score(self, X: People, y: Sequence[Any], **dialect: Any) -> float:
        """The accuracy of `predict`."""
        predicted, actual = (keys_of(map(cell_text, labels)) for labels in (self.predict(X, **dialect), y))
        return float(np.mean([one == other for one, other in zip(predicted, actual, strict=True)]))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), requires_fit=False)

    def stream(
        self,
        source: Source,
        dialect: Dialect,
        notify: Callable[[str], None],
        *,
        option: str = "",
        keep: Sequence[str] = (),
        decide: bool = True,
    ) -> Iterator[Scored]:
        """Score a table in batches. `keep` names further columns to read; `option` prefixes the dialect's keys."""
        encoding, misfits, rows, ungrouped = self.encoding, Misfits(self.encoding), 0, 0
        orders = dict.fromkeys(encoding.date_orders, dialect.dates) if dialect.dates else {}
        decision = self.decision if decide else Decision()
        for sheet in read_batches(source, [*self._needed(decide), *keep], dialect, option):
            orders = _date_orders(sheet, encoding.date_orders) | orders
            codes = encoding.input_codes(sheet, orders)
            misfits.note(sheet, codes, orders)
            misfits.refuse_unreadable()
            groups = encoding.groups.codes(sheet, orders) if decision.needs_group else None
            rows += sheet.rows
            ungrouped += 0 if groups is None else int((groups == NO_GROUP).sum())
            chances = probabilities(self.network, self.weights, encoding.encoding.features(codes))
            yield Scored(sheet, chances, decision.predict(chances, groups))
        for notice in (*sheet.notices, *misfits.notices(option)):
            notify(notice)
        if ungrouped:
            notify(
                f"In {ungrouped:,} of {rows:,} rows, the group is blank or not one of the release's. "
                "They get the threshold for rows without a group."
            )

    def _needed(self, decide: bool) -> list[str]:
        groups = self.encoding.groups.columns if decide and self.decision.needs_group else ()
        return list(dict.fromkeys(column.name for column in (*self.encoding.inputs, *groups)))

    def _all(self, people: People, dialect: dict[str, Any], decide: bool) -> list[Scored]:
        notices: list[str] = []
        source = Path(people).expanduser() if isinstance(people, str | PathLike) else people
        try:
            settled = Dialect(**dialect)
        except ValidationError as error:
            raise UserError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
        nothing = Sheet({}, {}, 0)  # so that the batches' cells are not all kept
        parts = self.stream(source, settled, notices.append, decide=decide)
        scored = [Scored(nothing, part.probabilities, part.predictions) for part in parts]
        for notice in notices:
            warnings.warn(notice, stacklevel=3)
        return scored


def load_release(folder: str | PathLike[str]) -> Release:
    """Load a release, refusing a damaged one. Nothing in the folder is run or unpickled."""
    path = Path(folder).expanduser()
    files = layout.read_files(path)
    try:
        release = Release(
            path,
            TableEncoding.model_validate_json(files[layout.ENCODING]),
            Network.model_validate_json(files[layout.MODEL]),
            safetensors.numpy.load(files[layout.WEIGHTS]),
            Decision.model_validate_json(files[layout.MITIGATION]),
            json.loads(files[layout.PRIVACY]),
            files[layout.CARD].decode(),
        )
    except (ValueError, safetensors.SafetensorError):
        raise layout.damaged(path, "one of its files is not in the form that dpfair writes") from None
    if not _consistent(release):
        raise layout.damaged(path, "its weights, encoding and mitigation do not belong together")
    return release


def _consistent(release: Release) -> bool:
    weights, cuts = release.weights, release.decision.cuts
    return (
        {name: matrix.shape for name, matrix in weights.items()} == release.network.weight_shapes
        and all(np.isfinite(matrix).all() for matrix in weights.values())
        and release.network.input_shape == (release.encoding.encoding.width,)
        and max(release.network.layers[-1].outputs, 2) == len(release.labels)
        and (cuts is None or (len(cuts) == len(release.encoding.groups.members) + 1 and all(cuts)))
    )


def _typed(labels: Sequence[str]) -> np.ndarray:
    """The labels as pandas would read them from a CSV file."""
    if {label.lower() for label in labels} == {"true", "false"}:
        return np.array([label.lower() == "true" for label in labels])
    for pattern, kind in [(r"-?(0|[1-9][0-9]{0,17})", int), (r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", float)]:
        if all(re.fullmatch(pattern, label) for label in labels):
            return np.array([kind(label) for label in labels])
    return np.array(labels, object)


def _date_orders(sheet: Sheet, names: Iterable[str]) -> dict[str, DateOrder]:
    """The order that a new table's own dates show. Where they show none, the release's is used."""
    leans = {name: sheet[name].order_votes[sheet[name].index].sum() for name in names if name in sheet}
    return {name: "day_first" if lean > 0 else "month_first" for name, lean in leans.items() if lean}
