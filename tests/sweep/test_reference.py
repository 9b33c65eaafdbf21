import runpy
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_config_reference_is_current():
    current = runpy.run_path(str(DOCS / "make_config.py"))["page"]() == (DOCS / "config.md").read_text(encoding="utf-8")
    assert current, "docs/config.md is stale. Run: python docs/make_config.py"
