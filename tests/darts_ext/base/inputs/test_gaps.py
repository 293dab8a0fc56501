import torch
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.base.inputs.gaps import fill_gaps

NAN = float("nan")


def filled(values, season):
    return fill_gaps(torch.tensor(values)[None, :, None], season).flatten().tolist()


def test_a_short_gap_is_interpolated_and_an_edge_takes_its_neighbour():
    assert filled([NAN, 2.0, NAN, NAN, NAN, 6.0, NAN], 2) == [2, 2, 3, 4, 5, 6, 6]


def test_a_long_gap_takes_the_median_of_its_phase():
    values = [1.0, 10.0, 2.0, 20.0, NAN, NAN, NAN, NAN, 9.0, 90.0]
    assert filled(values, 2)[4:8] == [2, 20, 2, 20]


def test_without_a_known_phase_a_long_gap_takes_the_mean():
    assert filled([1.0, NAN, NAN, NAN, NAN, 3.0], 24)[1:5] == [2] * 4


@given(st.lists(st.just(NAN) | st.integers(-9, 9), min_size=1, max_size=30), st.integers(1, 9))
def test_filling_keeps_known_values_and_gradients_finite(values, season):
    window = torch.tensor(values, dtype=torch.float64)[None, :, None].requires_grad_()
    result, known = fill_gaps(window, season), ~window.isnan()
    result.sum().backward()
    assert result[known].equal(window[known])
    assert result.abs().max() <= 9
    assert window.grad.isfinite().all()
