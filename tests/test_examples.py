"""Run each example, and the code on each page of the manual, in this process."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl

from darts_ext.datasets import simulate_load

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
MANUAL = runpy.run_path(str(ROOT / "docs" / "pages.py"))
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if MANUAL["BLOCK"].search(page.read_text("utf-8"))
]


def load_table(days):
    data = simulate_load(days=days, regions=1)
    return data.covariates[0].to_dataframe().join(data.load[0].to_dataframe())


# Simulated stand-ins for the public files, with their columns. Each returns the arguments.


def from_csv():
    load_table(20).to_csv("load.csv")
    return ["load.csv", "load", "--future", "temperature", "--past", "humidity", "--input", "24"]


def industrial_sensor():
    usage = load_table(30)["load"].dropna() / 7
    states = pd.qcut(usage, 3, ["Light_Load", "Medium_Load", "Maximum_Load"])
    pd.DataFrame({"Usage_kWh": usage, "Load_Type": states}).to_csv("steel.csv")
    return ["steel.csv"]


def retail_panel():
    months = pd.date_range("2013-01-01", periods=60, freq="MS")
    rows = pd.MultiIndex.from_product([months, ["A"], ["x"]], names=["date", "agency", "sku"])
    rows = rows.append(rows.set_levels(["y"], level="sku"))
    columns = ["volume", "price_regular", "discount_in_percent", "easter_day", "christmas"]
    values = np.random.default_rng(0).uniform(size=(len(rows), len(columns)))
    pd.DataFrame(values, rows, columns).reset_index().to_parquet("sales.parquet")
    return ["sales.parquet"]


def heart_rate():
    (load_table(10)["load"].dropna() / 8).rename("Heart rate").to_csv("pulse.csv", index=False)
    return ["pulse.csv"]


def long_horizon():
    table = load_table(160).dropna()[["load", "temperature"]].set_axis(["HUFL", "OT"], axis=1)
    table.rename_axis("date").to_csv("ett.csv")
    return ["ett.csv"]


STAND_INS = {
    make.__name__: make
    for make in (from_csv, industrial_sensor, retail_panel, heart_rate, long_horizon)
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def brief_training(monkeypatch):
    """Cut every fit to a few batches, so that the examples need no switch for their size."""
    build = pl.Trainer.__init__
    brief = {"max_epochs": 1, "check_val_every_n_epoch": 1}
    brief |= {"limit_train_batches": 3, "limit_val_batches": 1}
    monkeypatch.setattr(pl.Trainer, "__init__", lambda self, **given: build(self, **given | brief))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_writes_a_report_and_says_where(example, brief_training, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [example.name, *STAND_INS.get(example.stem, list)()])
    runpy.run_path(str(example), run_name="__main__")
    report = Path(re.search(r"The report is in (.*)", capsys.readouterr().out)[1])
    assert "For the decision-maker" in report.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_code_in_the_manual_runs_and_makes_its_pictures(page, request):
    pictures = set(re.findall(r"pictures/(.*?)\)", page.read_text("utf-8")))
    if pictures or page.name == "README.md":  # these show the full-size job
        request.getfixturevalue("brief_training")
    MANUAL["run"](page)
    assert pictures <= {path.name for path in Path().glob("*.png")}
