import torch

from darts_ext.base.inputs.median_fill import fill_by_median

NAN = float("nan")


def filled(values, season):
    return fill_by_median(torch.tensor([values]), season).flatten().tolist()


def test_a_short_gap_is_interpolated_and_an_edge_takes_its_neighbour():
    assert filled([NAN, 2.0, NAN, NAN, NAN, 6.0, NAN], 2) == [2, 2, 3, 4, 5, 6, 6]


def test_a_long_gap_takes_the_median_of_its_phase():
    values = [1.0, 10.0, 2.0, 20.0, NAN, NAN, NAN, NAN, 9.0, 90.0]
    assert filled(values, 2)[4:8] == [2, 20, 2, 20]


def test_without_a_known_phase_a_long_gap_takes_the_mean():
    assert filled([1.0, NAN, NAN, NAN, NAN, 3.0], 24)[1:5] == [2] * 4
