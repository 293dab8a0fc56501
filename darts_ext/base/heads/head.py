"""What every kind of output does between a network and the user."""

from torch import Tensor, nn
from torch.nn import functional

from darts_ext.base.inputs.frame import Frame


class Head(nn.Module):
    """An output is `(batch, horizon, components, parameters)`, normalised until `to_units`.

    Attributes
    ----------
    location
        The parameter that is the centre of the forecast, if there is one.
    """

    location: int | None

    def forward(self, guess: Tensor, correction: Tensor) -> Tensor:
        """Return the output from a first guess and a network's correction."""
        return self.shifted(correction, guess)

    def shifted(self, output: Tensor, change: Tensor) -> Tensor:
        """Move a forecast by `(batch, horizon, components)`."""
        return output + functional.pad(change[..., None], (0, output.shape[-1] - 1))

    def loss(
        self, output: Tensor, frame: Frame, truth: Tensor, weight: Tensor, scale: Tensor
    ) -> Tensor:
        """Return the weighted mean loss, in units of `scale` where it has any."""
        raise NotImplementedError

    def to_units(self, output: Tensor, frame: Frame) -> Tensor:
        """Return the parameters in the user's units."""
        raise NotImplementedError

    def sample(self, parameters: Tensor, scores: Tensor) -> Tensor:
        """Draw from the result of `to_units`, the higher for higher standard normal `scores`."""
        raise NotImplementedError
