"""Export finished studies to results/, and rewrite the tables and images in docs/ from what results/ then holds."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from PIL import Image

import dpfair
from dpfair import cli
from dpfair.analysis.table import markdown_grid, shown
from results import pages
from results.export import export

RESULTS = Path(__file__).parent
DOCS = RESULTS.parent / "docs"
_BLOCK = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str, tables: dict[str, pd.DataFrame]) -> str:
    """The page, with each named table between its `<!-- table: NAME -->` and the next `<!-- end -->`."""

    def block(found: re.Match[str]) -> str:
        if found[2] not in tables:
            return found[0]
        table = tables[found[2]].astype(object)
        return f"{found[1]}\n{markdown_grid(list(table.columns), table.map(shown).to_numpy().tolist())}\n\n{found[3]}"

    return _BLOCK.sub(block, page)


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.Parser(prog="python -m results.refresh", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help="every study of each experiment to replace")
    if studies := parser.read(argv).studies:
        export(dpfair.load(studies), RESULTS)
    for name, (tables, figure) in pages.PAGES.items():
        analysis, page = pages.analysis_of(RESULTS / name), DOCS / f"{name}.md"
        page.write_text(filled(page.read_text(encoding="utf-8"), tables(analysis)), encoding="utf-8")
        with Image.open(io.BytesIO(figure(analysis).render("png")["png"])) as image:
            image.convert("RGB").quantize(128).save(DOCS / "images" / f"{name}.png", optimize=True)
        print(f"Refreshed docs/{name}.md and docs/images/{name}.png.")


if __name__ == "__main__":
    cli.run_command(main)
