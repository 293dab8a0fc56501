"""Whether a network's layers, or its heads, attend to the same places."""

from itertools import combinations

import numpy as np
import pandas as pd

UNSTABLE_BELOW = 0.5
_MOST_PATCHES = 10


def consistency(weights: np.ndarray) -> pd.DataFrame:
    """Measure how far the most attended patches coincide.

    The last two layers are compared, or every pair of heads where there is one layer.

    Parameters
    ----------
    weights
        ``(rows, layers, heads, patches)``.

    Returns
    -------
    pandas.DataFrame
        Per row: the ``overlap`` of the top ``k``, what two random choices share by ``chance``,
        what was ``compared``, and whether the overlap is so low as to be ``unstable``. A single
        head has nothing to be compared with, and its overlap is NaN.
    """
    rows, layers, _, patches = weights.shape
    k = max(1, min(_MOST_PATCHES, patches // 4))
    views = weights[:, -2:].mean(axis=2) if layers > 1 else weights[:, 0]
    top = (-views).argsort(axis=-1).argsort(axis=-1) < k  # (rows, views, patches)
    shared = [(one & other).sum(-1) / k for one, other in combinations(top.swapaxes(0, 1), 2)]
    overlap = np.mean(shared, axis=0) if shared else np.full(rows, np.nan)
    return pd.DataFrame(
        {
            "overlap": overlap,
            "chance": k / patches,
            "k": k,
            "compared": "layers" if layers > 1 else "heads",
            "unstable": overlap < UNSTABLE_BELOW,
        }
    )
