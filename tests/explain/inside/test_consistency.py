import numpy as np
import pytest

from darts_ext.explain.inside.consistency import consistency

RISING = np.arange(16.0)


def test_the_last_two_layers_are_compared():
    layers = np.array([[-RISING, RISING, RISING], [RISING, RISING, -RISING]])
    table = consistency(layers[:, :, None])
    assert table["overlap"].tolist() == [1, 0]
    assert table["unstable"].tolist() == [False, True]
    assert table.loc[0, ["k", "chance", "compared"]].tolist() == [4, 0.25, "layers"]


def test_a_single_layer_has_its_heads_compared():
    row = consistency(np.array([[[RISING, RISING, np.roll(RISING, 2)]]])).iloc[0]
    assert row["overlap"] == pytest.approx((1 + 0.5 + 0.5) / 3)
    assert row["compared"] == "heads"


def test_a_single_head_gets_no_verdict():
    row = consistency(np.array([[[RISING]]])).iloc[0]
    assert np.isnan(row["overlap"])
    assert not row["unstable"]


def test_unrelated_layers_overlap_at_the_chance_level():
    table = consistency(np.random.default_rng(0).random((2000, 2, 1, 80)))
    assert (table["k"] == 10).all()
    assert table["overlap"].mean() == pytest.approx(table["chance"][0], abs=0.01)
