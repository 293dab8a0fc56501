import pytest
from pandas.tseries.frequencies import to_offset

from darts_ext.adapters.data.season import season_length

SEASONS = {"5min": 288, "h": 24, "7h": 1, "24h": 7, "D": 7, "7D": 52, "2W": 26, "QS": 4, "YE": 1}


@pytest.mark.parametrize(("freq", "steps"), SEASONS.items())
def test_the_season_is_the_shortest_calendar_cycle(freq, steps):
    assert season_length(to_offset(freq)) == steps
