"""Make a release: train on all rows with secret randomness, and write only what the ledger covers."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import safetensors.numpy

from dpfair.data.persons import one_row_each
from dpfair.data.table.dataset import Table
from dpfair.engine.predict import probabilities
from dpfair.errors import UserError
from dpfair.privacy.randomness import SECURE
from dpfair.publish import folder as layout
from dpfair.publish.card import WEAK_MODEL, Provenance, write_card
from dpfair.publish.figures import Figures
from dpfair.publish.material import gather
from dpfair.publish.model import Release, load_release
from dpfair.runs.fit import fit
from dpfair.runs.run import Run
from dpfair.sweep.compose import Composed, Composer

CARD_SHARE = 0.02
_STUDY_KEYS = ("seed", "fold", "folds", "workers", "compare", "report")


@dataclass(frozen=True)
class Published:
    release: Release
    figures: Figures


def make_release(
    overrides: Sequence[str], data: pd.DataFrame | None = None, *, config_dirs: Sequence[str | Path] = ()
) -> Release:
    """Do what `python -m dpfair.release` does, on `data` if that is given. Notices go to standard error."""
    return publish(overrides, data, config_dirs, lambda notice: print(notice, file=sys.stderr)).release


def publish(
    overrides: Sequence[str],
    frame: pd.DataFrame | None,
    config_dirs: Sequence[str | Path],
    tell: Callable[[str], None],
    progress: Callable[[float], None] | None = None,
) -> Published:
    if isinstance(overrides, str):
        raise UserError(f"Give the overrides as a list, such as {overrides.split()}.")
    if frame is not None:
        overrides = ["dataset=table", "dataset.path=table", *overrides]
    composed = _one_setting(overrides, config_dirs, tell)
    run = composed.runs[0]
    name = run.dataset.path.name.partition(".")[0] if isinstance(run.dataset, Table) else run.dataset.name
    out = composed.out or layout.free_name(Path("outputs") / f"{name}-release")
    # The models of a table are small, and one of them trains no faster on a GPU.
    device = "cpu" if composed.device == "auto" else composed.device
    with layout.new_folder(out) as draft:
        files, figures = _train(run, frame, device, tell, progress)
        layout.write_files(draft, files)
    return Published(load_release(out), figures)


def _one_setting(overrides: Sequence[str], config_dirs: Sequence[str | Path], tell: Callable[[str], None]) -> Composed:
    composed = Composer(overrides, config_dirs).compose(multirun=True)
    run = composed.runs[0]
    if (
        len({(other.dataset, other.model, other.optimizer, other.privacy, other.fairness) for other in composed.runs})
        > 1
    ):
        raise UserError("This is a sweep, but a release is one model. Give one value for each key, and no experiment.")
    if composed.options.dry_run or composed.slurm:
        raise UserError("A release trains at once on this machine. Leave out dry_run and hydra/launcher.")
    if run.privacy is None:
        raise UserError(
            f"optimizer={run.optimizer.name} is not private, so it cannot be released. Use optimizer=dpsgd."
        )
    for notice in composed.notices:
        tell(notice)
    if ignored := [key for key in _STUDY_KEYS if key in composed.typed_keys]:
        tell(f"Ignored: {', '.join(ignored)}. A release trains once, on all rows, with randomness that nobody knows.")
    return composed


def _train(
    run: Run,
    frame: pd.DataFrame | None,
    device: str,
    tell: Callable[[str], None],
    progress: Callable[[float], None] | None,
) -> tuple[dict[str, bytes], Figures]:
    assert run.privacy is not None
    material = gather(run.dataset, frame, run.data_dir, run.privacy, tell)
    data, card_query = material.data, run.privacy.query("model card", CARD_SHARE)
    for notice in material.notices:
        tell(notice)
    fitted = fit(
        model=run.model,
        optimizer=run.optimizer,
        privacy=run.privacy,
        fairness=run.fairness,
        data=data,
        train=material.rows,
        persons=material.people,
        queries=(*material.queries, card_query),
        randomness=SECURE,
        device=device,
        progress=progress,
    )
    rows = one_row_each(data.persons, material.rows, SECURE.generator("card rows"))
    predictions = fitted.decision.predict(
        probabilities(fitted.network, fitted.weights, data.features, rows), data.groups[rows]
    )
    figures = Figures.measure(data, rows, predictions, card_query, SECURE.generator("card"))
    for notice in (*fitted.notices, *([] if figures.beats_baseline else [WEAK_MODEL])):
        tell(notice)
    provenance = Provenance(
        choices={"model": run.model, "optimizer": run.optimizer, "privacy": run.privacy, "fairness": run.fairness},
        people=material.people,
        people_noise=material.queries[0].noise_multiplier,
        per_person=data.persons is not None,
        declared=material.declared,
        notices=material.notices,
    )
    unit = "person" if provenance.per_person else "row"
    files = {
        layout.WEIGHTS: safetensors.numpy.save({name: matrix.copy() for name, matrix in fitted.weights.items()}),
        layout.ENCODING: layout.as_json(material.encoding.model_dump(mode="json", exclude_none=True)),
        layout.MODEL: layout.as_json(fitted.network.model_dump(mode="json")),
        layout.MITIGATION: layout.as_json(fitted.decision.model_dump(mode="json")),
        layout.PRIVACY: layout.as_json({**fitted.ledger.to_dict(), "neighbours": f"one {unit} added or removed"}),
        layout.CARD: write_card(material.encoding, fitted, figures, provenance).encode(),
    }
    return files, figures
