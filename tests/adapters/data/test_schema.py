import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries

from darts_ext.adapters.data.schema import Schema


def series(names=("y",), **static):
    table = pd.DataFrame(static) if static else None
    return TimeSeries.from_values(np.ones((3, len(names))), list(names), static_covariates=table)


def test_text_and_pandas_categories_are_categorical_without_being_listed():
    panel = [
        series(town=[town], kind=pd.Categorical([kind]), size=[1.5])
        for town, kind in (("Zug", 7), ("Bern", 3))
    ]
    assert Schema.of(panel).categories == {"town": ["Bern", "Zug"], "kind": [3, 7]}


def test_new_or_missing_text_has_a_code_of_its_own():
    schema = Schema.of([series(town=["Zug"]), series(town=["Bern"])])
    values = schema.static_values([series(town=[town]) for town in ("Zug", "Chur", None)])
    assert values.ravel().tolist() == [1, -1, -1]


def test_series_may_have_their_own_names_but_not_another_order():
    schema = Schema.of([series(["a", "b"]), series(["c", "d"])])
    with pytest.raises(ValueError, match="expects the order"):
        schema.check([series(["b", "a"])], None, None)


def test_a_static_category_cannot_share_a_covariates_name():
    with pytest.raises(ValueError, match="both named 'town'"):
        Schema.of([series(town=["Zug"])], [series(["town"])])
