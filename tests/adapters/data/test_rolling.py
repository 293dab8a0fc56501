import torch
from darts.utils.data.torch_datasets.utils import TorchInferenceBatch
from hypothesis import given
from hypothesis import strategies as st

from darts_ext.adapters.data.rolling import roll_forward


@given(st.integers(1, 6), st.integers(1, 6), st.integers(1, 20), st.integers(1, 6))
def test_every_pass_reads_inputs_from_the_right_times(length, chunk, n, roll_size):
    # Every input holds its own time, so a perfect forecast does too.
    past, ahead = (torch.arange(*s)[None, :, None] for s in ((-length, 0), (max(n, chunk),)))

    def forecast(x):
        assert x.past_target.equal(x.past_covariates)
        assert x.past_target.equal(x.historic_future_covariates)
        steps = x.past_target[:, -1:] + 1 + ahead[:, :chunk]
        assert steps.equal(x.future_covariates)
        return steps

    batch = TorchInferenceBatch(past, past, ahead[:, : max(n - chunk, 0)], past, ahead)
    assert roll_forward(forecast, batch, n, chunk, min(roll_size, chunk)).equal(ahead[:, :n])
