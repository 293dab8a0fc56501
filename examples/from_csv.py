"""Fit, backtest and explain one column of a CSV file.

    python examples/from_csv.py bike_sharing_dataset_clean.csv users --future temp hum holiday

That file is in data/ at github.com/skforecast/skforecast-datasets. Empty cells and missing rows
are gaps. Times with a UTC offset are converted to UTC.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
from darts import TimeSeries

from darts_ext import FusionTransformerModel
from darts_ext.evaluation import backtest, chronological_split
from darts_ext.explain import ForecastExplainer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("file")
    add("target", help="the column to forecast")
    add("--time", metavar="COLUMN", help="the column of times (default: the first)")
    add("--future", nargs="+", default=[], metavar="COLUMN", help="columns known ahead")
    add("--past", nargs="+", default=[], metavar="COLUMN", help="columns known only afterwards")
    add("--input", type=int, default=168, help="steps to look back (default: 168)")
    add("--horizon", type=int, default=24, help="steps to forecast (default: 24)")
    add("--unit", help="the target's unit")
    add("--report", type=Path, default="report.html", help="where to write (default: report.html)")
    add(
        "--date-format",
        default="ISO8601",
        help="such as '%%d/%%m/%%Y %%H:%%M'; default: year first",
    )
    add("--sep", default=",", help="the separator between columns (default: ,)")
    add("--decimal", default=".", help="the decimal mark (default: .)")
    add("--encoding", default="utf-8", help="such as cp1252 (default: utf-8)")
    return parser.parse_args()


def read_table(options: argparse.Namespace) -> pd.DataFrame:
    """Return the chosen columns as numbers, indexed by time, or stop at what is unreadable."""
    try:
        cells = pd.read_csv(options.file, sep=options.sep, encoding=options.encoding, dtype=str)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {options.file} as a header line and rows below it: {error}")
    cells = cells.rename(columns=str.strip).dropna(how="all").fillna("")
    clock = options.time or cells.columns[0]
    columns = [options.target, *options.past, *options.future]
    if unknown := [name for name in [clock, *columns] if name not in cells]:
        sys.exit(f"No column {unknown[0]!r} in the first line, {list(cells)}. Check it and --sep.")

    def refuse(wrong: pd.Series, column: str, problem: str) -> None:
        for row, cell in cells[column][wrong].head(1).items():
            sys.exit(f"Row {row + 1} below the header, column {column!r}: {cell!r} {problem}.")

    times = pd.to_datetime(
        cells[clock].str.strip(), format=options.date_format, errors="coerce", utc=True
    )
    refuse(times.isna(), clock, "is not a time. Give its --date-format, or the --time column")
    refuse(times.duplicated(), clock, "is there twice. Keep one row for each time")
    marks = str.maketrans({".": options.decimal, options.decimal: "."})  # swapped, so 1.234,5 fails
    table = cells[columns].apply(lambda text: text.str.translate(marks))
    table = table.apply(pd.to_numeric, errors="coerce")
    for name in columns:
        wrong = table[name].isna() & cells[name].str.strip().ne("")
        refuse(wrong, name, "is not a number. Empty that cell, or give the --decimal mark")
    return table.set_axis(times.dt.tz_localize(None)).sort_index()


def main() -> None:
    options = parse_arguments()
    whole = TimeSeries.from_dataframe(read_table(options), fill_missing_dates=True)
    # Rows at the end may hold only future covariates, for the forecast that is wanted.
    series = whole[options.target].strip()
    past, future = (whole[names] if names else None for names in (options.past, options.future))
    covariates = {"past_covariates": past, "future_covariates": future}

    calendar = {"cyclic": {"future": ["hour", "dayofweek"]}}
    several_a_day = series.time_index.normalize().has_duplicates
    model = FusionTransformerModel(
        options.input,
        options.horizon,
        add_encoders=calendar if several_a_day else None,
        random_state=0,
    )
    split = chronological_split(series, model, validation=0, gap=0)
    model.fit(split.train, **covariates)  # it stops early on the tail of its training data
    result = backtest(model, series, **covariates, start=split.test_start)
    print(result)

    origin = series.end_time() + series.freq
    if future is not None:
        origin = min(origin, whole.time_index[-options.horizon])
    explainer = ForecastExplainer(model, series, past, future)
    print(explainer.report(options.report, origins=origin, units=options.unit, backtest=result))
    print(f"\nThe report is in {options.report.resolve()}")


if __name__ == "__main__":
    main()
