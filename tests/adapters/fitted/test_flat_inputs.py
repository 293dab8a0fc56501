import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_ext.adapters.data.windows import WindowShape
from darts_ext.adapters.fitted.flat_inputs import KINDS, FlatInputs

sizes = st.integers(1, 9)


@st.composite
def layouts(draw):
    names = {kind: [f"v{i}" for i in range(draw(st.integers(0, 2)))] for kind in KINDS}
    names["target"] = ["a", "b"]
    rows = names["target"] if draw(st.booleans()) else ()
    return FlatInputs(WindowShape(draw(sizes), draw(sizes)), draw(sizes), names, static_rows=rows)


@settings(max_examples=40)
@given(layouts())
def test_a_darts_batch_holds_every_input_once(layout):
    flat = torch.arange(2.0 * len(layout), dtype=torch.float64).view(2, -1)
    batch = layout.to_batch(layout.split(flat))
    assert torch.equal(layout.from_batch(batch), flat)
    latest = int(batch.past_target[0, -1, 1])
    assert (layout.variable[latest], layout.lag[latest]) == ("b", -1)
    assert len(set(layout.labels)) == len(layout.variables)


@settings(max_examples=40)
@given(layouts(), sizes)
def test_a_patch_stays_in_one_variable_and_on_one_side_of_the_origin(layout, length):
    ids = layout.groups("patch", length)
    for members in (ids == group for group in range(ids[-1] + 1)):
        assert 1 <= members.sum() <= length
        assert np.ptp(layout.variable_id[members]) == 0
        assert len(set(layout.lag[members] < 0)) == 1
