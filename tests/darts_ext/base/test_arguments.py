"""Presets, help texts, misspelt arguments, and the private members of Darts that we rely on."""

import inspect

import pytest
from darts.models import TiDEModel

from darts_ext import FusionTransformerModel
from darts_ext.adapters.overridden import OVERRIDDEN
from darts_ext.base.model import BaseModel


class Preset(FusionTransformerModel):
    def __init__(self, horizon, **kwargs):
        trainer = {"max_steps": 2, "enable_progress_bar": False}
        settings = {"hidden_size": 4, "known_ahead": {"f": 1}, "bounds": (0, 5)}
        super().__init__(12, horizon, pl_trainer_kwargs=trainer, **settings, **kwargs)


@pytest.mark.parametrize("save", ["save", "save_safetensors"])
def test_a_subclass_keeps_the_settings_that_it_passes_on(wave, tmp_path, save):
    data = {"series": wave(), "future_covariates": wave(["f"], 120)}
    model = Preset(3, num_layers=1).untrained_model().fit(**data)
    assert model.trainer.global_step == 2
    assert (model.known_ahead, model.schema.future) == ({"f": 1}, ["f"])
    assert model.model.forecaster.network[0].position.shape[1] == 4
    assert model.predict(3).values().max() == 5
    getattr(model, save)(tmp_path / "model")
    assert Preset.load(tmp_path / "model").predict(3, **data) == model.predict(3)


def test_help_shows_every_shared_argument(model_class):
    for name in list(inspect.signature(BaseModel.__init__).parameters)[1:]:
        assert f"{name}\n" in model_class.__doc__


def test_a_misspelt_argument_names_the_right_one(model_class):
    with pytest.raises(ValueError, match=r"no argument `known_ahed`\. Did you mean `known_ahead`"):
        model_class(12, 4, known_ahed={})


def test_the_private_members_that_we_override_are_listed_and_still_exist():
    for darts_class, names in OVERRIDDEN.items():
        assert not [name for name in names if not hasattr(darts_class, name)]
    listed, found = set().union(*OVERRIDDEN.values()), set()
    ours = [one for base in OVERRIDDEN for one in _descendants(base) if _is_ours(one)]
    for one in ours:
        theirs = [base for base in one.__mro__ if base.__module__.startswith("darts.")]
        private = {name for name in vars(one) if name[0] == "_" and name[1] != "_"} - {"_abc_impl"}
        found |= {name for name in private if any(name in vars(base) for base in theirs)}
    assert BaseModel in ours and TiDEModel not in ours
    assert found == listed


def _descendants(base):
    return [one for child in base.__subclasses__() for one in (child, *_descendants(child))]


def _is_ours(kind):
    return kind.__module__.startswith("darts_ext.")
