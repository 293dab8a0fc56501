import pytest
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.explain.words.durations import TimeUnits
from darts_ext.explain.words.segments import name_segments

FREQUENCIES = ["500ms", "s", "5min", "15min", "h", "7h", "bh", "D", "3D", "B", "W-TUE", "MS", "QS"]


def spans(*args):
    return {segment.name: (segment.start, segment.stop) for segment in name_segments(*args)}


def test_a_week_of_quarter_hours_is_named_as_people_would():
    named = spans(range(-672, 96), range(96), "15min")
    assert named["the last 4 hours"] == (-16, 0)
    assert named["same time yesterday"] == (-96, -16)
    assert named["same time last week"] == (-672, -576)
    assert named["the forecast period"] == (0, 96)


def test_same_time_is_counted_from_the_step_being_forecast():
    named = spans(range(-168, 0), [11], "h")
    assert named["same time yesterday"] == (11 - 24 - 1, 11 - 24 + 2)
    assert named["same time last week"] == (11 - 168 - 1, 11 - 168 + 2)


def test_a_forecast_of_several_days_has_no_yesterday():
    named = spans(range(-336, 0), range(96), "h")
    assert "same time yesterday" not in named
    assert named["same time last week"] == (-168, -72)


@pytest.mark.parametrize(
    ("freq", "season", "name", "start"),
    [
        ("MS", 12, "same time last year", -12),
        ("D", 7, "same time last week", -7),
        ("B", 5, "same time last week", -5),
        (1, 10, "same time last season", -10),
        (2, 1, "the last 4 steps", -4),
    ],
)
def test_names_follow_the_frequency(freq, season, name, start):
    assert spans(range(-24, 0), [0], freq, season)[name][0] == start


@given(
    st.integers(1, 800),
    st.integers(0, 50),
    st.integers(1, 200),
    st.sampled_from([*FREQUENCIES, "YS", 1, 5]),
    st.integers(1, 30),
)
def test_segments_cover_the_window_once_under_distinct_names(length, first, steps, freq, season):
    segments = name_segments(
        range(-length, first + steps), range(first, first + steps), freq, season
    )
    covered = [lag for segment in segments for lag in range(segment.start, segment.stop)]
    assert covered == list(range(-length, first + steps))
    assert len({segment.name for segment in segments}) == len(segments)


@pytest.mark.parametrize(
    ("freq", "steps", "said"),
    [
        ("15min", 96, "1 day"),
        ("15min", 6, "90 minutes"),
        ("h", 168 / 11, "15.3 hours"),
        ("MS", 24, "2 years"),
        (1, 7, "7 steps"),
    ],
)
def test_durations_use_the_natural_unit(freq, steps, said):
    assert TimeUnits.of(freq).duration(steps) == said


@pytest.mark.parametrize(
    "freq, name",
    [("100ms", "100 milliseconds"), ("ms", "2 milliseconds"), ("5us", "10 microseconds")],
)
def test_steps_under_a_second_are_named_in_their_own_unit(freq, name):
    segments = name_segments(range(-12, 0), range(4), freq)
    assert segments[-1].name == f"the last {name}"
    assert all("second" in segment.name for segment in segments)
