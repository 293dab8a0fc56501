import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.explain.words.amounts import Amounts
from darts_ext.explain.words.naming import plain_name
from darts_ext.explain.words.wording import moment, period


def read(text):
    return float(text.replace(",", "").replace("\N{MINUS SIGN}", "-"))


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e6))
def test_written_amounts_show_the_difference_and_add_up(level, difference):
    amounts = Amounts.showing(difference, level)
    gap = read(amounts(amounts.gap(level + difference, level)))
    assert gap == pytest.approx(difference, rel=0.2)
    assert read(amounts(level + difference)) - read(amounts(level)) == pytest.approx(gap, rel=0.2)


def test_a_value_that_rounds_to_zero_has_no_sign():
    assert Amounts(1)(-0.01, signed=True) == Amounts(1)(0.01, signed=True) == "0.0"


@pytest.mark.parametrize(
    ("time", "freq", "text"),
    [
        ("2024-07-04", "h", "Thu 4 Jul 2024, 00:00"),
        ("2024-07-04 09:30:15", "5s", "Thu 4 Jul 2024, 09:30:15"),
        ("2024-07-04 09:30:15.25", "250ms", "Thu 4 Jul 2024, 09:30:15.250"),
        ("2024-07-04", "D", "Thu 4 Jul 2024"),
        ("2024-07-07", "W", "Sun 7 Jul 2024"),
        ("2024-07-01", "MS", "July 2024"),
        ("2024-01-01", "YS", "2024"),
    ],
)
def test_times_are_written_as_finely_as_the_steps(time, freq, text):
    assert moment(pd.Timestamp(time), freq) == text


def test_scattered_horizons_are_not_called_a_duration():
    assert period(pd.Index([10, 11]), [1, 2], 1) == "2 steps from step 10"
    assert period(pd.Index([10, 15]), [1, 6], 1) == "2 steps between step 10 and step 15"


def test_encoder_columns_are_named_by_what_they_encode():
    names = ["darts_enc_fc_cyc_hour_sin", "darts_enc_fc_cyc_hour_cos", "darts_enc_pc_dta_month"]
    assert list(map(plain_name, names)) == ["the hour of the day"] * 2 + ["the month"]
    assert plain_name("day of week (cos)") == "the day of the week"
    assert plain_name("hour_sin") == "hour_sin"


def test_large_amounts_claim_no_more_digits_than_matter():
    assert Amounts.showing(4_466_593, 20_732_293)(20_732_293) == "20,730,000"
    assert Amounts.showing(264, 1251)(1251) == "1,251"
