"""The private members of Darts that this package overrides, which is why Darts is pinned.

A test checks that each still exists, and that the list is complete.
"""

from darts.dataprocessing.encoders.encoders import CallableIndexEncoder, SequentialEncoder
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel

OVERRIDDEN = {
    TorchForecastingModel: (
        *("_build_train_dataset", "_build_inference_dataset"),
        *("_verify_static_covariates", "_verify_dtypes"),
        *("_setup_for_fit_from_dataset", "_setup_for_train", "_train", "_create_model"),
        *("_setup_for_predict", "_predict"),
        *("_ckpt_skipped_params", "_load_from_checkpoint", "_clean"),
    ),
    PLForecastingModule: ("_get_batch_prediction", "_produce_predict_output"),
    SequentialEncoder: ("_encode_sequence",),
    CallableIndexEncoder: ("_encode",),
}
