"""Simulated tasks whose drivers, and the size of their effects, are known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from scipy.signal import lfilter

from darts_ext.adapters.fitted.flat_inputs import FlatInputs

INPUT, HORIZON = 24, 6
LENGTH, TRAIN_END = 8000, 7000
NOISE, _MEMORY, _EVENT_RATE = 0.1, 0.6, 0.02


@dataclass(frozen=True)
class Simulation:
    """An hourly target: a daily cycle, plus the drivers' `effect`, plus noise.

    `effect` takes one argument per entry of `drivers`. They act after `delay` steps; delayed ones
    are past covariates and the others future covariates. `decoys` more covariates are pure noise.
    Everything is near unit scale and centred, which is what a zero baseline needs.
    """

    drivers: tuple[str, ...]
    effect: Callable[..., np.ndarray]
    delay: int = 0
    decoys: int = 2
    categorical: list[str] = field(default_factory=list)

    def data(self, seed: int) -> dict[str, Any]:
        """Return the arguments of `fit`, over the whole length."""
        rng = np.random.default_rng(seed)
        times = pd.date_range("2022-01-01", periods=LENGTH, freq="h")
        names = [*self.drivers, *(f"decoy_{number}" for number in range(self.decoys))]
        table = pd.DataFrame({name: _draw(name, rng) for name in names}, times)
        causes = table[list(self.drivers)].shift(self.delay, fill_value=0.0)
        cycle = np.sin(2 * np.pi * times.hour.to_numpy() / 24)
        target = cycle + self.effect(*causes.to_numpy().T) + NOISE * rng.standard_normal(LENGTH)
        future = table.drop(columns=list(self.drivers)) if self.delay else table
        frames = {"series": pd.DataFrame({"y": target}, times), "future_covariates": future}
        frames |= {"past_covariates": table[list(self.drivers)]} if self.delay else {}
        return {
            k: TimeSeries.from_dataframe(frame.astype("float32")) for k, frame in frames.items()
        }

    def origins(self, data: dict[str, Any], count: int, seed: int) -> pd.DatetimeIndex:
        """Draw origins after the training data. With rare events, each forecast holds one."""
        rng, last = np.random.default_rng(seed), LENGTH - 2 * HORIZON
        positions = np.arange(TRAIN_END + HORIZON, last)
        if "event" in self.drivers:
            events = positions[data["future_covariates"]["event"].values()[positions, 0] > 0]
            positions = np.resize(events, count) - np.arange(count) % HORIZON
        else:
            positions = rng.choice(positions, count, replace=False)
        return data["series"].time_index[np.unique(positions)]

    def cells(self, layout: FlatInputs) -> np.ndarray:
        """Return which input of each driver moves each horizon, ``(horizons, drivers)``."""
        index = pd.MultiIndex.from_arrays([layout.variable, layout.lag])
        wanted = [(name, step - self.delay) for step in range(HORIZON) for name in self.drivers]
        return index.get_indexer(wanted).reshape(HORIZON, -1)

    def true_effects(
        self, layout: FlatInputs, inputs: np.ndarray, baselines: np.ndarray
    ) -> np.ndarray:
        """Return the drivers' exact Shapley values from some baselines, ``(horizons, drivers)``."""
        cells = self.cells(layout)
        effects, orders = np.zeros(cells.shape), list(permutations(range(len(self.drivers))))
        for order in orders:
            state = baselines[:, cells].T.copy()  # (drivers, horizons, baselines)
            for driver in order:
                before = self.effect(*state)
                state[driver] = inputs[cells[:, driver], None]
                effects[:, driver] += (self.effect(*state) - before).mean(axis=1) / len(orders)
        return effects


def _draw(name: str, rng: np.random.Generator) -> np.ndarray:
    if name == "event":
        return (rng.random(LENGTH) < _EVENT_RATE).astype(float)
    if name in ("regime", "mode"):
        spell = np.cumsum(rng.random(LENGTH) < 1 / 8)
        return rng.integers(2 if name == "regime" else 4, size=LENGTH)[spell].astype(float)
    return lfilter([np.sqrt(1 - _MEMORY**2)], [1, -_MEMORY], rng.standard_normal(LENGTH))


SIMULATIONS = {
    "lagged driver": Simulation(("x",), lambda x: 0.8 * x, delay=7),
    "rare event": Simulation(("event",), lambda event: 3.0 * event),
    "interaction": Simulation(("a", "b"), lambda a, b: 0.8 * a * b),
    "regime switch": Simulation(
        ("regime", "a", "b"),
        lambda regime, a, b: np.where(regime > 0, a, -b),
        categorical=["regime"],
    ),
    "category": Simulation(
        ("mode",), lambda mode: np.array([0, 1.5, -1, 0.5])[mode.astype(int)], categorical=["mode"]
    ),
    "ten decoys": Simulation(("x",), lambda x: 0.5 * x, decoys=10),
}
