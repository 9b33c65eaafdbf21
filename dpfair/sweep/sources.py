"""The source of users' extensions: which files a class depends on, and whether they have changed."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import secrets
import site
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType

import psutil

_FRAMEWORK = frozenset({"dpfair", "pydantic", "torch", "opacus", "numpy"}) | sys.stdlib_module_names
_imported: dict[str, dict[Path, str]] = {}


def file_digest(path: Path) -> str:
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _file_digest(path: Path, *status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def make_importable(paths: Iterable[str]) -> None:
    sys.path.extend(path for path in dict.fromkeys(paths) if path not in sys.path)


def import_current(name: str) -> ModuleType:
    """Import a module as it is on disk now. A notebook would otherwise store an old class's results as a new one's."""
    was_loaded = name in sys.modules
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    files = _modules_behind(name)
    if not files or name == "__main__":
        return module
    digests = {path: file_digest(path) for path in files.values()}
    if name in _imported:
        changed = digests != _imported[name]
    else:
        changed = was_loaded and max(path.stat().st_mtime for path in digests) > psutil.Process().create_time()
    for stale in (stale for stale in files if changed and stale in sys.modules):
        with contextlib.suppress(OSError):  # bytecode is trusted by size and whole seconds, which an edit may keep
            Path(importlib.util.cache_from_source(str(files[stale]))).unlink()
        importlib.reload(sys.modules[stale])
    _imported[name] = digests
    return module


@cache
def source_of(cls: type) -> tuple[str, dict[str, str]]:
    """A digest of the user's code behind a class, and each file's own. Both are empty for dpfair's classes."""
    files: dict[str, Path] = {}
    unsaved = ""
    for module in dict.fromkeys(base.__module__ for base in cls.__mro__):
        if module.partition(".")[0] not in _FRAMEWORK:
            behind = _modules_behind(module)
            files |= behind
            if not behind:  # defined in a notebook: nothing says what it was, so no other session reuses its results
                unsaved = secrets.token_hex(16)
    digests = {str(path): file_digest(path) for path in files.values()}
    whole = unsaved + "".join(sorted(digests.values()))
    return (hashlib.sha256(whole.encode()).hexdigest() if whole else ""), digests


def _modules_behind(name: str) -> dict[str, Path]:
    """A module and the user's modules that it imports, each after those that it needs."""
    package = name.partition(".")[0]
    seen: set[str] = set()
    found: dict[str, Path] = {}

    def visit(module: str) -> None:
        top = module.partition(".")[0]
        if module in seen or top in _FRAMEWORK or (top != package and _is_installed(top)):
            return
        seen.add(module)
        if path := _file_of(module):
            for imported in _imports(module, path):
                visit(imported)
            found[module] = path

    visit(name)
    return found


def _imports(module: str, path: Path) -> list[str]:
    if path.suffix != ".py":
        return []
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    names = []
    with contextlib.suppress(SyntaxError):  # importing the file reports that
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return [name.rsplit(".", up)[0] for name in names for up in range(name.count("."), -1, -1)]


def _file_of(module: str) -> Path | None:
    try:
        spec = None if module in sys.modules else importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    origin = spec.origin if spec else getattr(sys.modules.get(module), "__file__", None)
    return Path(origin).resolve() if origin and Path(origin).is_file() else None


def _is_installed(top: str) -> bool:
    path = _file_of(top)
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return path is not None and any(path.is_relative_to(Path(library).resolve()) for library in libraries)
