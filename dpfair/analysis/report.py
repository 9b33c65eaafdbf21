"""Writes a study's tables, figures and one self-contained HTML report."""

import base64
import json
import tempfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from dpfair.analysis.analysis import Analysis
from dpfair.analysis.names import count, listing
from dpfair.analysis.selection import grouped
from dpfair.analysis.settings import Scope, budget_name
from dpfair.analysis.significance import ALPHA, MARGIN
from dpfair.errors import UserError

_FOLDERS = ("tables", "figures")
_MANIFEST = ".report.json"
_MANIFEST_VERSION = 1
_MOST_ROWS = 3000  # of one table in the page; its files have all


def write_report(
    results: pd.DataFrame,
    groups: pd.DataFrame,
    out: Path,
    *,
    missing: int = 0,
    notices: Iterable[str] = (),
    commands: Iterable[str] = (),
) -> Path:
    """Write `tables/`, `figures/` and `report.html` into `out`, and return the report's path.

    They replace an earlier report once all are ready. Files that no report wrote are left alone.
    """
    analysis, out = Analysis(results, groups), Path(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        earlier = _earlier_files(out)
        with tempfile.TemporaryDirectory(dir=out, prefix=".report-") as folder:
            draft = Path(folder)
            images = _write_parts(analysis, draft)
            page = _page(analysis, images, missing, list(dict.fromkeys(notices)), list(commands))
            (draft / "report.html").write_text(page, encoding="utf-8")
            _publish(draft, out, earlier)
    except OSError as error:
        raise UserError(f"Cannot write the report to {out}: {error}. Choose a folder that you can write to.") from error
    return out / "report.html"


def _write_parts(analysis: Analysis, folder: Path) -> dict[str, str]:
    """Write every table and figure, and return each figure's PNG in base 64."""
    for name in _FOLDERS:
        (folder / name).mkdir()
    for table in analysis.tables.values():
        table.write(folder / "tables")
    images = {}
    for name, chart in analysis.figures.items():
        files = chart.render("png", "pdf")
        for extension, content in files.items():
            (folder / "figures" / f"{name}.{extension}").write_bytes(content)
        images[name] = base64.b64encode(files["png"]).decode()
    return images


def _files(folder: Path) -> set[str]:
    return {f"{name}/{path.name}" for name in _FOLDERS for path in (folder / name).glob("*")}


def _earlier_files(out: Path) -> set[str]:
    path = out / _MANIFEST
    if not path.exists():
        return set()
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["version"] <= _MANIFEST_VERSION:
            return _files(out) & set(manifest["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Delete it, with the tables and figures of the earlier report.") from error
    raise UserError(f"The report in {out} was written by a newer dpfair. Upgrade dpfair, or choose another folder.")


def _publish(draft: Path, out: Path, earlier: set[str]) -> None:
    written = _files(draft)
    for name in _FOLDERS:
        (out / name).mkdir(exist_ok=True)
    for name in earlier - written:
        (out / name).unlink()
    (draft / _MANIFEST).write_text(json.dumps({"version": _MANIFEST_VERSION, "files": sorted(written)}))
    for name in (_MANIFEST, *written, "report.html"):
        (draft / name).replace(out / name)


def _contents(scope: Scope) -> dict[str, str]:
    seeds, folds = (len(set(values)) for values in zip(*scope.replicates, strict=True))
    facts = {
        "Data": " ".join(f"{key}={value}" for key, value in scope.config.items() if key != "folds"),
        "Methods": listing(list(dict.fromkeys(setting.method for setting in scope.settings)), 30),
        "Budgets": "; ".join(map(budget_name, scope.budgets)) or "none",
        "Size": f"{count(len(scope.settings), 'setting')}, {count(seeds, 'seed')}, {count(folds, 'fold')}",
    }
    for text, settings in grouped(scope.settings, lambda setting: setting.unaccounted).items():
        if text:
            methods = listing(list(dict.fromkeys(setting.method for setting in settings)))
            facts[f"Outside epsilon for {methods}"] = text
    return facts


def _clauses(texts: Iterable[str]) -> list[str]:
    return sorted({clause for text in texts for clause in text.split("; ") if clause})


def _warnings(analysis: Analysis, missing: int) -> list[str]:
    results = analysis.results
    if results.empty:
        return ["This study has no finished runs yet."]
    statuses = results.loc[results["split"] == "test", "status"].value_counts()
    lost = {"not finished": missing, "failed": statuses.get("failed", 0), "diverged": statuses.get("diverged", 0)}
    found = []
    if counts := [f"{number:,} {what}" for what, number in lost.items() if number]:
        found.append(f"Runs without a result: {listing(counts)}. The answers rest on the others.")
    if unpaid := _clauses(s.unaccounted for scope in analysis.scopes for s in scope.settings if s.budget):
        found.append(f"Epsilon does not cover everything here. Unaccounted: {'; '.join(unpaid).rstrip('.')}.")
    return found


def _page(analysis: Analysis, images: dict[str, str], missing: int, notices: list[str], commands: list[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dpfair.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    reasons = analysis.results.reindex(columns=["undefined"])["undefined"].dropna().astype(str)
    context: dict[str, Any] = {
        "analysis": analysis,
        "datasets": listing([scope.label for scope in analysis.scopes], 4),
        "images": images,
        "warnings": _warnings(analysis, missing),
        "contents": {scope.label: _contents(scope) for scope in analysis.scopes},
        "undefined": _clauses(set(reasons)),
        "notices": notices,
        "commands": commands,
        "version": version("dpfair"),
    }
    return environment.get_template("report.html").render(context, alpha=ALPHA, margin=MARGIN, most_rows=_MOST_ROWS)
