"""Fit, backtest and explain one column of a CSV file.

    python examples/from_csv.py bike_sharing_dataset_clean.csv users --future temp hum holiday

That file is in data/ at github.com/skforecast/skforecast-datasets. Empty cells and missing rows
are gaps. Times that are slightly off are moved to the nearest step. Times with a UTC offset are
converted to UTC, unless they are a day or more apart.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_ext import FusionTransformerModel
from darts_ext.evaluation import backtest
from darts_ext.explain import ForecastExplainer

DAY = pd.Timedelta(days=1)
USUAL_STEPS = pd.to_timedelta(
    [f"{n}{unit}" for unit in ("s", "min") for n in (1, 2, 5, 10, 15, 20, 30)]
    + [f"{hours}h" for hours in (1, 2, 3, 4, 6, 8, 12, 24, 7 * 24, 14 * 24)]
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("file")
    add("target", help="the column to forecast")
    add("--time", metavar="COLUMN", help="the column of times (default: the first)")
    add("--id", metavar="COLUMN", help="in a long table, the column that names each series")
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
    add("--decimal", help="the decimal mark (default: .)")
    add("--thousands", help="the mark between thousands (default: none)")
    add("--encoding", default="utf-8", help="such as cp1252 (default: utf-8)")
    return parser.parse_args()


def refuse(cells: pd.Series, wrong: pd.Series, problem: str) -> None:
    """Stop at the first wrong cell of a column."""
    for row, cell in cells[wrong].head(1).items():
        sys.exit(f"Row {row + 1} below the header, column {cells.name!r}: {cell!r} {problem}.")


def read_numbers(cells: pd.Series, options: argparse.Namespace) -> pd.Series:
    def grouped(mark: str) -> pd.Series:
        return cells.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+([.,]\d*)?")

    text, decimal = cells, options.decimal or ("," if options.thousands == "." else ".")
    if options.thousands:
        text = cells.mask(grouped(options.thousands), cells.str.replace(options.thousands, ""))
    elif options.sep != "," and not options.decimal:
        dotted = cells.str.contains(".", regex=False)
        if grouped(".")[dotted].all():
            refuse(cells, dotted, "has two readings. Pass `--thousands .` or `--decimal .`")
    marks = str.maketrans({".": decimal, decimal: "."})  # swapped, so that a stray dot fails
    numbers = pd.to_numeric(text.str.translate(marks), errors="coerce")
    problem = "is not a number. Empty that cell, or give the --decimal or --thousands mark"
    refuse(cells, ~np.isfinite(numbers) & cells.ne(""), problem)
    return numbers


def read_times(cells: pd.Series, ids: pd.Series, form: str) -> tuple[pd.Series, pd.DatetimeIndex]:
    """Return each row's time, and the evenly spaced times among which they all lie."""
    times = pd.to_datetime(cells, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    refuse(cells, times.isna(), "is not a time. Give its --date-format, or the --time column")
    twice = "is there twice. Keep one row for each time, or name the --id column"
    refuse(cells, pd.concat([ids, times], axis=1).duplicated(), twice)
    gaps = times.sort_values().groupby(ids).diff().dropna()
    if gaps.empty:
        sys.exit("Each series needs several rows. Check the file, and the --id column.")
    typical = gaps.quantile(0.25, interpolation="lower")
    if (times.max() - times.min()) / typical > 20 * len(times):
        away = (times - times.median()).abs()
        refuse(cells, away == away.max(), "is far from the other times. Correct it or drop the row")
    if typical > 0.9 * DAY:  # Days count on the local calendar, through daylight saving too.
        local = {one: pd.to_datetime(one, format=form).tz_localize(None) for one in set(cells)}
        times = cells.map(local)
    if typical > 27 * DAY and (gaps % (7 * DAY)).max() > 0.1 * DAY:
        ends = times.dt.is_month_end.all()
        times = times.dt.normalize() if ends else times.dt.to_period("M").dt.start_time
        step = f"{round(typical / DAY / 30.4)}{'ME' if ends else 'MS'}"
    else:
        step = typical
        if ((times - times.min()) % step).max():
            step = USUAL_STEPS[np.abs(np.log(USUAL_STEPS / typical)).argmin()]
            offsets = (times - times.min() + step / 2) % step - step / 2
            first = (times.min() + offsets.median()).round(min(step, DAY) / 24)
            nearest = first + ((times - first) / step).round().astype(int) * step
            problem = f"lies between the steps of {step} that most rows take. Resample the file"
            refuse(cells, (times - nearest).abs() > step / 4, problem)
            times = nearest
        if step == DAY and times.nunique() > 5 and (times.dt.weekday < 5).all():
            step = "B"  # Trading days: a holiday is a gap, and a weekend is not.
    grid = pd.date_range(times.min(), times.max(), freq=step)
    clash = ~times.isin(grid) | pd.concat([ids, times], axis=1).duplicated()
    refuse(cells, clash, "has no step of its own among the other times. Resample the file")
    return times, grid


def check_spelling(ids: pd.Series, times: pd.Series) -> None:
    """Stop at two ids that look alike and never share a time: they are one series, split in two."""
    plain = ids.str.normalize("NFKC").str.casefold().str.rstrip(".")
    overlap = pd.concat([plain, times], axis=1).duplicated().groupby(plain).transform("any")
    other = ids.ne(ids.groupby(plain).transform("first"))
    refuse(
        ids, other & ~overlap, "is spelt slightly differently in an earlier row. Make them equal"
    )


def read_tables(options: argparse.Namespace) -> dict[str, pd.DataFrame]:
    """Return each series' columns as numbers on even steps, or stop at what is unreadable."""
    try:
        cells = pd.read_csv(
            options.file, sep=options.sep, encoding=options.encoding, dtype=str, na_filter=False
        )
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot read {options.file} as a header line and rows below it: {error}")
    cells = cells.rename(columns=str.strip).apply(lambda column: column.str.strip())
    cells = cells[cells.ne("").any(axis=1)]
    clock = options.time or next((name for name in cells if name != options.id), "time")
    columns = [options.target, *options.past, *options.future]
    if unknown := [name for name in [clock, *columns, options.id or clock] if name not in cells]:
        sys.exit(f"No column {unknown[0]!r} in the first line, {list(cells)}. Check it and --sep.")
    ids = cells[options.id] if options.id else pd.Series("all", cells.index)
    refuse(ids, ids.eq(""), "names no series. Fill that cell")
    times, grid = read_times(cells[clock], ids, options.date_format)
    check_spelling(ids, times)
    text = cells[columns].replace(["NA", "N/A", "#N/A", "n/a", "NaN", "nan", "null", "NULL"], "")
    table = text.apply(read_numbers, options=options).set_axis(times)
    return {
        name: own.reindex(grid[grid.slice_indexer(own.index.min(), own.index.max())])
        for name, own in table.groupby(ids.to_numpy())
    }


def forecast(tables: dict[str, pd.DataFrame], options: argparse.Namespace) -> None:
    # The last fifth of the time is held out. Rows at the end may hold only future covariates.
    known = {name: table[options.target].dropna().index for name, table in tables.items()}
    times = np.unique(np.concatenate(list(known.values())))
    if not len(times):
        sys.exit(f"Column {options.target!r} is empty.")
    start = pd.Timestamp(times[int(0.8 * len(times))])
    names = [name for name, own in known.items() if sum(own[1:] >= start) >= options.horizon]
    need = f"{options.horizon} values to forecast from {start} on"
    if not names or start == times[0]:
        sys.exit(f"No series has a history and {need}. Lower --horizon.")
    if left := [name for name in tables if name not in names]:
        print(f"{len(left)} series, such as {left[0]!r}, lack {need}, and are left out.")

    def read(columns: list[str]) -> list[TimeSeries] | None:
        return [TimeSeries.from_dataframe(tables[n][columns]) for n in names] if columns else None

    series = [one.strip() for one in read([options.target])]
    if options.id:
        labels = (pd.DataFrame({options.id: [name]}) for name in names)
        series = list(map(TimeSeries.with_static_covariates, series, labels, strict=True))
    past, future = read(options.past), read(options.future)

    model = FusionTransformerModel(options.input, options.horizon, random_state=0)
    begun = [index for index, one in enumerate(series) if one.start_time() + one.freq < start]
    covariates = (many and [many[index] for index in begun] for many in (past, future))
    model.fit([series[index].drop_after(start) for index in begun], *covariates)
    result = backtest(model, series, past, future, start=start)
    print(result)

    origins = [[one.end_time() + one.freq] for one in series]
    if future:
        origins = [
            [min(*o, own.time_index[-options.horizon])]
            for o, own in zip(origins, future, strict=True)
        ]
    explainer = ForecastExplainer(model, series, past, future)
    print(explainer.report(options.report, origins=origins, units=options.unit, backtest=result))
    print(f"\nThe report is in {options.report.resolve()}")


def main() -> None:
    options = parse_arguments()
    try:
        forecast(read_tables(options), options)
    except ValueError as error:  # The package's messages say what to change.
        sys.exit(str(error))


if __name__ == "__main__":
    main()
