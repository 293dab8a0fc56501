import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "from_csv.py"))


@pytest.fixture
def read(monkeypatch, tmp_path):
    def read(text, *options):
        (path := tmp_path / "file.csv").write_text(text, "utf-8")
        monkeypatch.setattr(sys, "argv", ["from_csv.py", str(path), "y", *options])
        tables = EXAMPLE["read_tables"](EXAMPLE["parse_arguments"]())
        return tables if "--id" in options else tables["all"]["y"]

    return read


def test_a_european_spreadsheet_is_read(read):
    text = "\ufeffday; y\r\n03.02.2024;2,5\r\n;\r\n02.02.2024;\r\n01.02.2024; 1,5\r\n"
    values = read(text, "--sep", ";", "--decimal", ",", "--date-format", "%d.%m.%Y")
    assert values.index.equals(pd.date_range("2024-02-01", periods=3))
    np.testing.assert_array_equal(values, [1.5, np.nan, 2.5])


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.202", "980,5"], ["--thousands", "."], [1202, 980.5]),
        (["1.202", "980"], ["--decimal", "."], [1.202, 980]),
        (["1.202", "0.980"], [], [1.202, 0.98]),
        (["1,202.5", "NA"], ["--thousands", ","], [1202.5, np.nan]),
    ],
)
def test_thousands_are_read_as_told(read, cells, options, expected):
    text = "day;y\n2024-01-01;{}\n2024-01-02;{}".format(*cells)
    np.testing.assert_array_equal(read(text, "--sep", ";", *options), expected)


def grid(freq, **options):
    return pd.date_range("2024-03-01", periods=60, freq=freq, **options)


JITTER = pd.to_timedelta(np.random.default_rng(0).uniform(-20, 20, 60).round(3), "s")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (grid("B"), grid("B")),
        (grid("D", tz="Europe/Berlin"), grid("D")),
        (grid("B", tz="America/New_York"), grid("B")),
        (grid("h", tz="Europe/Berlin"), grid("h") - pd.Timedelta(hours=1)),
        (grid("5min") + JITTER, grid("5min")),
        (grid("h") + JITTER + pd.Timedelta(minutes=30), grid("h") + pd.Timedelta(minutes=30)),
        *((grid(freq), grid(freq)) for freq in ("7min", "W", "4W", "MS", "ME", "QS", "YE")),
    ],
)
def test_times_land_on_even_steps_with_missing_rows_as_gaps(read, written, expected):
    table = pd.DataFrame({"y": np.arange(60.0)}, written).drop(written[[9, 10, 40]])
    values = read(table.to_csv())
    assert values.index.tolist() == expected.tolist()
    assert values.dropna().tolist() == table["y"].tolist()
    assert values.isna().sum() == 3


def test_a_long_table_gives_a_series_for_each_id(read):
    text = "shop,day,y\nNA,2024-01-02,1\n東京,2024-01-01,5\nNA,2024-01-03,2\n東京,2024-01-03,7"
    tables = read(text, "--id", "shop")
    np.testing.assert_array_equal(tables["NA"]["y"], [1, 2])
    np.testing.assert_array_equal(tables["東京"]["y"], [5, np.nan, 7])
    with pytest.raises(SystemExit, match=r"Row 3 .* 'na' is spelt slightly differently"):
        read(text.replace("NA,2024-01-03", "na,2024-01-03"), "--id", "shop")


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("01/02/2024;1", [], "'01/02/2024' is not a time"),
        ("2024-02-01;2", [], "Row 7 .* is there twice.*--id"),
        ("2024-02-07 11:00;2", [], "Row 7 .* lies between the steps"),
        ("2204-02-07;2", [], "Row 7 .* is far from the other times"),
        ("2024-02-07;1,234", [], "column 'y': '1,234' is not a number"),
        ("2024-02-07;1.234", ["--decimal", ","], "'1.234' is not a number"),
        ("2024-02-07;1.202", [], "'1.202' has two readings.*--thousands"),
        ("2024-02-07;1.5", ["--thousands", "."], "'1.5' is not a number"),
        ("2024-02-07;1", ["--future", "x"], "No column 'x'"),
    ],
)
def test_it_stops_rather_than_guess(read, row, options, message):
    rows = "".join(f"2024-02-0{day};1\n" for day in range(1, 7))
    with pytest.raises(SystemExit, match=message):
        read(f"day;y\n{rows}{row}\n", "--sep", ";", *options)
