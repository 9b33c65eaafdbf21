import csv
import io
import random

import pandas as pd
import pytest

from dpfair.text import read_csv, write_csv


def cells(frame):
    file = io.StringIO(newline="")
    write_csv(frame, file)
    return list(csv.reader(io.StringIO(file.getvalue(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_formulas_stay_text_in_cells_and_headers(text):
    assert cells(pd.DataFrame({text: [text]})) == [["'" + text], ["'" + text]]


def test_numbers_are_left_alone():
    frame = pd.DataFrame({"float": [-0.5], "text": ["-1"], "mixed": pd.Series([-3], dtype=object)})
    assert cells(frame)[1] == ["-0.5", "-1", "-3"]


def test_reading_undoes_writing(tmp_path):
    draw = random.Random(0)
    names = ["".join(draw.choices("'=+-@1a,\"\r\n é", k=draw.randint(1, 5))) for _ in range(2000)]
    frame = pd.DataFrame({"group": [*names, "NA", "None", "007"], "=value": 0.1 + 0.2})
    write_csv(frame, tmp_path / "frame.csv.gz")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "frame.csv.gz"), frame)
