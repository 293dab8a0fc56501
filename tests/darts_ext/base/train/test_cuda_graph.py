"""The recorded training step. Without a GPU, a tape of tensor operations stands in for CUDA."""

import numpy as np
import pytest
import torch
from darts.utils.likelihood_models import GaussianLikelihood
from pytorch_lightning.callbacks import LambdaCallback
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from darts_ext.base.inputs import gaps
from darts_ext.base.train import cuda_graph

aten = torch.ops.aten
# These wait for a value, or bring one over from Python, and a CUDA graph can do neither.
UNRECORDABLE = {aten._local_scalar_dense, aten.nonzero, aten.lift_fresh, aten.masked_select}


class Tape(TorchDispatchMode):
    """Like a CUDA graph, repeat the same operations on the same memory without running Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.launches = [], 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert func.overloadpacket not in UNRECORDABLE
        if func.overloadpacket is aten.index:
            assert all(index is None or index.dtype != torch.bool for index in args[1])
        result = func(*args, **kwargs or {})
        assert not any(getattr(one, "is_meta", False) for one in tree_leaves(result))
        if not func.is_view:
            self.calls.append((func, args, kwargs or {}, result, torch.is_grad_enabled()))
        return result

    def launch(self):
        self.launches += 1
        for func, args, kwargs, result, grad_mode in self.calls:
            with torch.set_grad_enabled(grad_mode):  # The CPU's LSTM depends on it.
                again = func(*map(_detached, args), **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if isinstance(old, torch.Tensor):
                    old.data.copy_(new)


def _detached(argument):
    if isinstance(argument, list):
        return [_detached(one) for one in argument]
    return argument.data if isinstance(argument, torch.Tensor) else argument


@pytest.fixture
def tapes(monkeypatch):
    """Make the CPU record steps, and return the list that gets each recording."""
    made = []

    def record(step):
        made.append(Tape())
        # A tensor that is made without naming its device would be on the CPU, beside a GPU's.
        with monkeypatch.context() as patch, torch.device("meta"), made[-1]:
            patch.setattr(gaps, "is_recorded", lambda values: True)
            step()
        return made[-1].launch

    monkeypatch.setattr(cuda_graph, "DEVICE_TYPE", "cpu")
    monkeypatch.setattr(cuda_graph, "record", record)
    return made


@pytest.fixture
def train(tiny, model_class, inputs, wave, edited):
    """Return the weights after two epochs, each ending on a short batch, on awkward data."""
    future = wave(["heat", "kind"], 120, seed=2)
    future = edited(edited(future, slice(30, 40), np.nan, 0), slice(None), np.arange(120) % 3, 1)
    data = {"series": edited(inputs["series"], slice(50, 56), np.nan), "future_covariates": future}
    options = {"known_ahead": {"heat": 2}, "categorical_covariates": "kind", "batch_size": 16}

    def run(**kwargs):
        model = tiny(model_class, n_epochs=2, horizon_weights=[2, 1, 1, 1], **options, **kwargs)
        return model.fit(**inputs | data, sample_weight="linear").model.state_dict()

    return run


def test_replayed_steps_train_the_same_weights(train, request):
    on_cpu = {"pl_trainer_kwargs": {"accelerator": "cpu"}}
    plain = train(**on_cpu)
    tapes = request.getfixturevalue("tapes")
    assert_close(train(**on_cpu), plain, atol=1e-5, rtol=1e-4)
    assert [tape.launches for tape in tapes] == [13]  # with the one that checks the recording


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.filterwarnings("error:Training goes on without a CUDA graph")
def test_a_cuda_graph_trains_the_same_weights(train):
    gentle = {"optimizer_cls": torch.optim.SGD, "optimizer_kwargs": {"lr": 0.01}}
    plain = train(pl_trainer_kwargs={"callbacks": [LambdaCallback()]}, **gentle)
    assert_close(train(**gentle), plain, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize(
    "options",
    [
        {"likelihood": GaussianLikelihood()},
        {"spurious": {"y": [-1]}},
        {"pl_trainer_kwargs": {"callbacks": [LambdaCallback()]}},
        {"pl_trainer_kwargs": {"accumulate_grad_batches": 2}},
        {"pl_trainer_kwargs": {"precision": "bf16-mixed"}},
    ],
)
def test_a_step_that_may_vary_is_not_recorded(tiny, wave, tapes, options):
    tiny(**options).fit(wave())
    assert not tapes


def test_each_fit_records_its_own_step_and_keeps_none(tiny, wave, tapes):
    model = tiny(pl_trainer_kwargs={"accelerator": "cpu"}).fit(wave()).fit(wave(seed=1))
    assert len(tapes) == 2 and model.model.replay is None


def test_a_search_for_the_batch_size_leaves_no_recording_behind(tiny, wave, tapes, tmp_path):
    trainer = {"accelerator": "cpu", "default_root_dir": tmp_path}
    model = tiny(batch_size=16, pl_trainer_kwargs=trainer).fit(wave())
    model.scale_batch_size(wave(), init_val=16, max_trials=1, update_model=False)
    searched = len(tapes)
    assert searched > 1 and model.model.replay is None
    model.fit(wave())
    assert len(tapes) == searched + 1


def test_training_goes_on_where_recording_is_refused(tiny, wave, tapes, monkeypatch):
    def weights():
        return tiny(pl_trainer_kwargs={"accelerator": "cpu"}).fit(wave()).model.state_dict()

    replayed = weights()
    monkeypatch.setattr(cuda_graph, "record", lambda step: step())
    assert_close(weights(), replayed)


def test_a_recording_whose_gradients_differ_is_dropped(tiny, wave, tapes, monkeypatch):
    def weights():
        return tiny(pl_trainer_kwargs={"accelerator": "cpu"}).fit(wave()).model.state_dict()

    def stale(step):
        step()  # Its gradients stay, as those of a graph that ignored its random numbers would.
        step()
        return lambda: None

    replayed = weights()
    monkeypatch.setattr(cuda_graph, "record", stale)
    with pytest.warns(UserWarning, match="its step differs"):
        assert_close(weights(), replayed)
