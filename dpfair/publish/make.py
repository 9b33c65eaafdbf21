"""Make a release: train on all rows with secret randomness, and write only what the ledger covers."""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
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
from dpfair.publish.material import Material, gather
from dpfair.publish.model import Release, load_release
from dpfair.runs.fit import fit
from dpfair.runs.run import Run
from dpfair.sweep.compose import Composed, compose_runs

CARD_SHARE = 0.02
_STUDY_KEYS = ("seed", "fold", "folds", "workers", "compare", "report")

Folder = str | PathLike[str]


@dataclass(frozen=True)
class Published:
    release: Release
    figures: Figures


def make_release(
    overrides: str | Sequence[str] = (), *, data: pd.DataFrame | None = None, config_dir: Folder | Sequence[Folder] = ()
) -> Release:
    """Do what `python -m dpfair.release` does. It takes `dpfair.run`'s arguments. Notices go to standard error."""
    words = shlex.split(overrides) if isinstance(overrides, str) else overrides
    folders = [config_dir] if isinstance(config_dir, str | PathLike) else config_dir
    return publish(words, data, list(map(Path, folders)), lambda notice: print(notice, file=sys.stderr)).release


def publish(
    overrides: Sequence[str],
    frame: pd.DataFrame | None,
    config_dirs: Sequence[str | Path],
    tell: Callable[[str], None],
    progress: Callable[[float], None] | None = None,
) -> Published:
    if frame is not None:
        overrides = ["dataset=table", "dataset.path=table", *overrides]
    composed = _one_setting(overrides, config_dirs, tell)
    run = composed.runs[0]
    name = run.dataset.path.name.partition(".")[0] if isinstance(run.dataset, Table) else run.dataset.name
    out = composed.out or layout.free_name(Path("outputs") / f"{name}-release")
    # The models of a table are small, and one of them trains no faster on a GPU.
    device = "cpu" if composed.device == "auto" else composed.device
    with layout.new_folder(out) as draft:
        material = gather(run, frame, "privacy.delta" not in composed.typed_keys, tell)
        files, figures = _train(run, material, device, tell, progress)
        layout.write_files(draft, files)
    return Published(load_release(out), figures)


def _one_setting(overrides: Sequence[str], config_dirs: Sequence[str | Path], tell: Callable[[str], None]) -> Composed:
    composed = compose_runs(overrides, config_dirs)
    run = composed.runs[0]
    settings = {(other.dataset, other.model, other.optimizer, other.privacy, other.fairness) for other in composed.runs}
    if len(settings) > 1:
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
    material: Material,
    device: str,
    tell: Callable[[str], None],
    progress: Callable[[float], None] | None,
) -> tuple[dict[str, bytes], Figures]:
    data, census, privacy = material.data, material.census, material.census.privacy
    card_query = privacy.query("model card", CARD_SHARE)
    notices = (*census.notices, *material.notices)
    for notice in notices:
        tell(notice)
    fitted = fit(
        model=run.model,
        optimizer=run.optimizer,
        privacy=privacy,
        fairness=run.fairness,
        data=data,
        train=material.rows,
        persons=census.people,
        queries=(census.query, *material.queries, card_query),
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
        choices={"model": run.model, "optimizer": run.optimizer, "privacy": privacy, "fairness": run.fairness},
        people=census.people,
        people_noise=census.query.noise_multiplier,
        per_person=data.persons is not None,
        declared=material.declared,
        notices=notices,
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
