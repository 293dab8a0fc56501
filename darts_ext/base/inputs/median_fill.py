"""How the models of format 1 fill gaps. Their forecasts depend on it."""

import torch
from torch import Tensor
from torch.nn import functional

LONGEST_INTERPOLATED = 3


def fill_by_median(rows: Tensor, season: int) -> Tensor:
    """Interpolate short gaps of `(rows, time)`, and give longer ones their phase's median."""
    known = ~rows.isnan()
    rows = torch.where(known, rows, 0.0)
    before, left, has_left = _nearest_before(rows, known)
    after, right, has_right = (x.flip(1) for x in _nearest_before(rows.flip(1), known.flip(1)))
    before, after = torch.where(has_left, before, after), torch.where(has_right, after, before)
    interpolated = before + (after - before) * left / (left + right)
    short = (left + right <= LONGEST_INTERPOLATED + 1) & (has_left | has_right)
    filled = torch.where(short, interpolated, _phase_median(rows, known, season))
    return torch.where(known, rows, filled)


def _nearest_before(rows: Tensor, known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the nearest earlier value, the distance to it or the edge, and whether it exists."""
    reach, length = LONGEST_INTERPOLATED, rows.shape[1]
    stops = functional.pad(known.to(rows.dtype), (reach, 0), value=-1.0)  # -1 is the edge
    padded = functional.pad(rows, (reach, 0))
    value, found, distance = rows, torch.zeros_like(rows), torch.full_like(rows, reach + 1)
    for back in range(reach, 0, -1):
        earlier = slice(reach - back, reach - back + length)
        stop = stops[:, earlier] != 0
        value = torch.where(stop, padded[:, earlier], value)
        found = torch.where(stop, stops[:, earlier], found)
        distance = torch.where(stop, back, distance)
    return value, distance, found > 0


def _phase_median(rows: Tensor, known: Tensor, season: int) -> Tensor:
    length = rows.shape[1]
    mean = rows.sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clamp(min=1)
    if season >= length:
        return mean
    # Unknown values sort last, so the median lies in the middle of the first `count`.
    cycles = functional.pad(
        torch.where(known, rows, torch.inf), (0, -length % season), value=torch.inf
    )
    ordered = cycles.unflatten(1, (-1, season)).sort(dim=1).values
    count = (ordered < torch.inf).sum(dim=1, keepdim=True)
    low, high = ordered.gather(1, (count - 1).clamp(min=0) // 2), ordered.gather(1, count // 2)
    median = torch.where(count > 0, (low + high) / 2, mean[:, None])
    return median.expand_as(ordered).flatten(1)[:, :length]
