"""One train command: find what is left to do, check all of it, train it and write the tables."""

import contextlib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from dpfair.errors import UserError
from dpfair.runs.plan import plan
from dpfair.runs.run import Run
from dpfair.sweep import machine
from dpfair.sweep.compose import Composed
from dpfair.sweep.manifest import Manifest, describe
from dpfair.sweep.options import GROUPS
from dpfair.sweep.packs import Pack, Planned, cost, make_packs
from dpfair.sweep.pool import train_here, train_in_workers
from dpfair.sweep.progress import Progress, count, duration, say
from dpfair.sweep.store import FAILED, Store
from dpfair.sweep.study import Study, load, of_command
from dpfair.sweep.tables import as_text


@dataclass(frozen=True)
class Sweep:
    """A command whose every unfinished run has been checked. Nothing has been written yet."""

    composed: Composed
    store: Store
    manifest: Manifest
    todo: list[Planned]

    @property
    def wants_report(self) -> bool:
        asked = self.composed.options.report
        return self.composed.experiment is not None and len(self.composed.runs) > 1 if asked is None else asked

    @property
    def notices(self) -> list[str]:
        return list(dict.fromkeys(notice for item in self.todo for notice in item.plan.notices))

    def announce(self, packs: list[Pack], where: str) -> None:
        total, stored = len(self.composed.runs), len(self.composed.runs) - len(self.todo)
        settings = len({tuple(entry.parts) for entry in self.manifest.entries})
        say(f"{count(settings, 'setting')}, {count(total, 'run')}: {stored:,} stored, {len(self.todo):,} to train.")
        if packs:
            say(f"{count(len(packs), 'pack')} {where}.")


def prepare(composed: Composed, multirun: bool) -> Sweep:
    for notice in composed.notices:
        say(f"Note: {notice}")
    store = Store(composed.out or default_folder(composed))
    store.check_usable()
    manifest = describe(composed.runs)
    manifest.experiment = composed.experiment
    manifest.command = composed.command(multirun)
    finished = store.finished()
    todo = []
    for entry, run in zip(manifest.entries, composed.runs, strict=True):
        if entry.key not in finished:
            try:
                todo.append(Planned(entry.key, plan(run)))
            except UserError as error:
                own = distinguishing(run, composed.runs)
                raise UserError(f"{error}\nNothing was trained. The setting: {own}" if own else str(error)) from None
    return Sweep(composed, store, manifest, todo)


def carry_out(sweep: Sweep) -> Study | None:
    """The command's study, or None if it was a dry run or was left to a cluster."""
    if sweep.composed.slurm and sweep.todo:
        from dpfair.sweep import slurm

        return slurm.submit(sweep, sweep.composed.slurm)
    options = sweep.composed.options
    largest = max((item.plan.memory for item in sweep.todo), default=0)
    found = machine.resources(options.device if sweep.todo else "cpu", options.workers, largest)
    packs = make_packs(sweep.todo, found.devices[0], len(found.devices), found.pack_bytes)
    workers = min(len(found.devices), len(packs))
    seconds = sum(map(cost, packs))
    if len(sweep.composed.runs) > 1 or options.dry_run:
        wall = max(seconds / workers, cost(packs[0])) / machine.speed(found.devices[0]) if packs else 0
        devices = ", ".join(dict.fromkeys(found.devices[:workers]))
        sweep.announce(packs, f"for {count(workers, 'worker')} on {devices}; estimated time {duration(wall)}")
    if options.dry_run:
        show_dry_run(sweep, packs)
        return None
    sweep.store.save_manifest(sweep.manifest)
    try:
        with Progress(len(sweep.todo), seconds) as progress:
            if len(sweep.composed.runs) == 1 and packs:
                threads = min(options.workers or machine.cores(), machine.cores())
                train_here(packs[0], found.devices[0], threads, sweep.store, progress)
            else:
                train_in_workers(packs, found.devices, sweep.store, progress)
        return finish(sweep.store, sweep.manifest, sweep.wants_report)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(
            f"Stopped. Finished runs are kept in {sweep.store.folder}. To resume, repeat the command:\n"
            f"  {sweep.manifest.command}"
        ) from None


def finish(store: Store, manifest: Manifest, report: bool) -> Study:
    """Write the command's tables, and the report on all that the folder holds."""
    _remove_checkpoints(store)
    study = of_command(store, manifest)
    try:
        study.export(store.folder)
    except OSError as error:
        raise UserError(
            f"{error.filename} could not be written ({error.strerror}). The finished runs are stored: "
            "put that right and repeat the command, which will not train them again."
        ) from None
    if report and study.finished:
        alone = len(list(store.manifests.glob("*.gz"))) == 1
        (study if alone else load([store.folder])).report()
    return study


def _remove_checkpoints(store: Store) -> None:
    """A stack that was interrupted and then packed otherwise leaves its weights behind."""
    left = list(store.checkpoints.glob(f"{'[0-9a-f]' * 24}.npz*"))
    if left and (load([store.folder]).missing["status"] == FAILED).all():
        for path in left:
            path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        store.checkpoints.rmdir()


def show_dry_run(sweep: Sweep, packs: list[Pack]) -> None:
    shown = 5
    for number, pack in enumerate(packs[:shown], 1):
        first = distinguishing(pack[0].run, sweep.composed.runs)
        say(f"  pack {number}: {count(len(pack), 'run')}, {duration(cost(pack))} of one core. {first}".rstrip())
    if len(packs) > shown:
        say(f"  and {len(packs) - shown:,} more, none dearer than these.")
    for notice in sweep.notices:
        say(f"Note: {notice}")
    say(f"Dry run: nothing was trained or written. The study's folder is {sweep.store.folder}.")


def default_folder(composed: Composed) -> Path:
    names = set()
    for dataset in {id(run.dataset): run.dataset for run in composed.runs}.values():
        path = getattr(dataset, "path", None)
        names.add(f"{dataset.name}-{Path(path).name.split('.')[0]}" if path else dataset.name)
    name = "-".join(filter(None, [composed.experiment, "+".join(sorted(names))]))
    return Path("outputs") / re.sub(r"[^\w+-]+", "_", name)[:60]


def distinguishing(run: Run, runs: list[Run]) -> str:
    """The overrides that single out a run's setting among these."""
    words = []
    for group in GROUPS:
        own = getattr(run, group)
        others = {id(choice): choice for other in runs if (choice := getattr(other, group)) is not None}.values()
        for key, value in own or ():
            if value is not None and any(getattr(other, key, value) != value for other in others):
                shown = as_text(list(value) if isinstance(value, tuple) else value)
                words.append(f"{group}{'' if key == 'name' else f'.{key}'}={shown}")
    return shlex.join(words)
