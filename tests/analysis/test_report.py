import csv
import io
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from analysis.synthetic import AWKWARD, Builder, grid, setting
from markdown_it import MarkdownIt
from matplotlib.text import Text
from PIL import Image

from dpfair.analysis import Analysis
from dpfair.analysis.report import write_report
from dpfair.analysis.table import Table, latex
from dpfair.errors import UserError

TAG = "<img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def awkward():
    shared = {"dataset": "table", "dataset__path": f"../data/{TAG}$a^$.csv", "dataset__target": AWKWARD[0]}
    builder = grid(Builder(AWKWARD), **shared)
    builder.add(setting("_mine$^$", **shared), unaccounted=TAG)
    builder.add(setting(lr=9, **shared), status="diverged").add(setting(lr=8, **shared), folds=[0], status="failed")
    return builder.frames()


@pytest.fixture(scope="module")
def report(awkward, tmp_path_factory):
    return write_report(*awkward, tmp_path_factory.mktemp("report"), missing=3, notices=[TAG], commands=[TAG])


def test_every_table_and_figure_comes_in_every_format(awkward, report):
    analysis, folder = Analysis(*awkward), report.parent
    expected = {f"tables/{name}.{extension}" for name in analysis.tables for extension in ("md", "csv", "tex")}
    expected |= {f"figures/{name}.{extension}" for name in analysis.figures for extension in ("png", "pdf")}
    assert {path.relative_to(folder).as_posix() for path in folder.glob("*/*")} == expected
    assert all(re.fullmatch(r"\w+/[a-z0-9_-]+\.\w+", name) for name in expected)
    assert all(path.read_bytes().startswith(b"%PDF") for path in folder.glob("figures/*.pdf"))
    for path in folder.glob("figures/*.png"):
        with Image.open(path) as image:
            assert image.convert("L").getextrema()[0] < 100


def test_users_text_stays_text_in_markdown():
    texts = [*AWKWARD, "*a* _b_ `c` [d](e) ~~f~~ &amp;", "a\\|b", "end\\"]
    source = Table("name", "Title", "Caption.", pd.DataFrame({"=a|b": texts})).to_markdown()
    inline = [token for token in MarkdownIt("js-default", {"html": True}).parse(source) if token.type == "inline"]
    assert [[(part.type, part.content) for part in token.children] for token in inline[2:]] == [
        [("text", text)] for text in ["=a|b", *texts]
    ]


def test_users_text_stays_text_in_latex():
    assert latex("50%_a&b $x$") == r"50\%\_a\&b \$x\$"
    assert latex("\\input{a}\n\n[1]") == r"\textbackslash{}input\{a\} {[}1{]}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_tables_compile(report, tmp_path):
    tables = "\\clearpage\n".join(path.read_text() for path in report.parent.glob("tables/*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text(preamble + "\n" + tables + r"\end{document}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(rb"Overfull.*|Float too large.*", done.stdout)


def test_a_long_latex_table_keeps_every_row_once():
    source = Table("name", "Title", "Caption.", pd.DataFrame({"n": range(100)})).to_latex()
    assert re.findall(r"^(\d+) \\\\$", source, re.MULTILINE) == [str(n) for n in range(100)]
    assert source.count(r"\caption") == 1


def test_users_text_stays_text_in_csv(report):
    cells = {cell for row in csv.reader(io.StringIO((report.parent / "tables/groups.csv").read_text())) for cell in row}
    assert {"'=1+1", "a|b", "50%_a&b"} < cells
    assert "=1+1" not in cells


def test_users_text_stays_text_in_figures(awkward):
    figure = Analysis(*awkward).figure("groups").figure()
    texts = {text.get_text().strip(): text for text in figure.findobj(Text)}
    assert {*AWKWARD, "_mine$^$, epsilon 5"} < set(texts)
    assert not texts["$x^$"].get_parse_math()


def test_a_smaller_report_replaces_a_larger_one_and_keeps_the_users_files(report, tmp_path):
    folder = shutil.copytree(report.parent, tmp_path / "study")
    (folder / "figures/figure_01_mine.png").write_text("mine")
    write_report(*Builder().add(setting(), folds=[0]).frames(), folder)
    names = {path.name for path in folder.glob("figures/*")}
    assert names == {"figure_01_mine.png", "groups_compas.png", "groups_compas.pdf"}
    assert not list(folder.glob("tables/table_01*"))


def test_a_report_of_a_newer_version_is_left_alone(tmp_path):
    (tmp_path / ".report.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(UserError, match="newer dpfair"):
        write_report(*Builder().add(setting()).frames(), tmp_path)


def test_a_folder_that_cannot_be_written_is_a_user_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write the report"):
        write_report(*Builder().add(setting()).frames(), tmp_path / "file")


@pytest.mark.parametrize(
    ("status", "words"), [(None, "no finished runs"), ("failed", "5 failed"), ("diverged", "5 diverged")]
)
def test_a_study_without_results_still_gets_a_report(tmp_path, status, words):
    builder = Builder().add(setting(), status=status) if status else Builder()
    assert words in write_report(*builder.frames(), tmp_path).read_text()


def test_analysis_imports_no_training_code():
    code = "import sys, dpfair.analysis.report; print({'torch', 'numba', 'hydra'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("no Chromium or Chrome on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=path, args=arguments)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, report, tmp_path):
    """The report alone in a folder. Any request, dialog or script error fails the test."""
    address = (tmp_path / "report.html").as_uri()
    shutil.copy(report, tmp_path)
    page, trouble = browser.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith((address, "data:")) or trouble.append(request.url))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(address)
    yield page
    page.close()
    assert not trouble


def test_the_page_opens_with_the_answers_and_is_whole(page):
    assert page.locator("h2").all_inner_texts() == ["Answers", "Figures", "Tables", "How it was made"]
    assert page.locator(".headline").first.inner_text().startswith(f"Yes: it lowered accuracy for “{AWKWARD[0]}”")
    assert page.locator(".headline").first.bounding_box()["y"] < 500
    assert "3 not finished, 1 failed and 5 diverged" in page.locator("header").inner_text()
    assert "exact and so not private" in page.locator("#made").inner_text()
    assert page.locator("#made").inner_text().count(TAG) >= 3
    assert page.locator("script").count() == 1
    assert (
        page.evaluate("[...document.images].map(image => image.naturalWidth > 300)")
        == [True] * page.locator("figure").count()
    )


def test_tables_sort_by_number_with_empty_cells_last(page):
    table = page.locator("#table-comparisons")
    table.evaluate("details => details.open = true")
    column = table.locator("th").all_inner_texts().index("Change") + 1
    for descending in (False, True):
        table.get_by_role("button", name="Change").press("Enter")
        values = [float(text) for text in table.locator(f"td:nth-child({column})").all_inner_texts()]
        assert values == sorted(values, reverse=descending)
        assert min(values) < 0 < max(values)
    settings = page.locator("#table-settings")
    settings.evaluate("details => details.open = true")
    column = settings.locator("th").all_inner_texts().index("Rank") + 1
    for _ in range(2):
        settings.get_by_role("button", name="Rank").click()
        assert settings.locator(f"td:nth-child({column})").all_inner_texts()[-2:] == ["", ""]


def test_the_page_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_no_table_is_cut_off_in_print(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 1040, "height": 720})  # A4 on its side, within its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 1040
