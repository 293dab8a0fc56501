import json

import matplotlib
import pytest
import torch
from darts.models import Chronos2Model
from darts.models.forecasting.chronos2_model import _Chronos2Module
from hypothesis import HealthCheck, settings
from safetensors.torch import save_file

matplotlib.use("Agg")
# The test models are tiny, and the suite runs in two processes.
torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_chronos(tmp_path_factory):
    """Make a Chronos-2 with a few random weights, 10 steps in and 3 out."""
    folder = tmp_path_factory.mktemp("chronos")
    patches = {"input_patch_size": 4, "input_patch_stride": 4, "output_patch_size": 4}
    config = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config["chronos_config"] = patches | {
        "context_length": 64,
        "quantiles": [0.1, 0.5, 0.9],
        "use_reg_token": True,
        "use_arcsinh": True,
        "max_output_patches": 4,
        "time_encoding_scale": 64,
    }
    torch.manual_seed(0)
    module = _Chronos2Module(**config, input_chunk_length=10, output_chunk_length=3)
    save_file(module.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return lambda **options: Chronos2Model(10, 3, local_dir=folder, **options)
