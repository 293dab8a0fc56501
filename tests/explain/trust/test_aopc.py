import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.explain.trust.aopc import perturbation_curves


def curves(terms, scores, shares, truth=None):
    terms, scores = torch.tensor(terms).double(), torch.tensor([[scores]]).double()
    truth = None if truth is None else torch.tensor([[truth]]).double()
    return perturbation_curves(
        lambda kept: (kept * terms).sum(-1, keepdim=True),
        scores,
        terms[None] != 0,
        torch.tensor(shares),
        truth,
    )[0, :, 0].tolist()


def test_opposite_signs_cancel_in_the_change_but_not_in_the_cumulative_difference():
    removed, kept, cumulative = curves([5, -5, 2, 1], [4, 3, 2, 1], [0.25, 0.5, 0.75])
    assert removed == [5, 0, 2]
    assert kept == [2, 3, 1]
    assert cumulative == [5, 10, 12]


def test_the_error_can_rise_or_fall():
    removed, _, _ = curves([1, 5], [2, 1], [0.5, 1.0], truth=4.5)
    assert removed == [0.5 - 1.5, 4.5 - 1.5]


def test_inputs_whose_removal_changes_nothing_use_up_no_picks():
    removed, _, _ = curves([0, 0, 3, 1], [9, 8, 2, 1], [0.5])
    assert removed == [3]


@given(st.lists(st.integers(1, 100), min_size=4, max_size=30), st.randoms())
def test_no_order_beats_the_true_one_on_a_sum_of_positive_terms(terms, random):
    other = random.sample(range(len(terms)), len(terms))
    best, worse = (curves(terms, scores, [0.1, 0.2, 0.3])[0] for scores in (terms, other))
    assert (np.array(best) >= worse).all()
