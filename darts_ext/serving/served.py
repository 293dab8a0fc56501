"""The saved model as a worker holds it."""

import multiprocessing
import signal
import threading
from pathlib import Path

import torch
from tqdm import tqdm

from darts_ext.base.model import BaseModel
from darts_ext.serving.requests import Data, Window, input_columns


class Served:
    """A loaded model, with what a request to it must hold."""

    def __init__(self, path: Path, threads: int, max_steps: int) -> None:
        if multiprocessing.parent_process():  # Ctrl-C is for the server, which stops its workers.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        torch.set_num_threads(threads)
        tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a stopped worker leaks.
        self.model = BaseModel.load(path, pl_trainer_kwargs={"accelerator": "cpu"})
        self.columns, self.max_steps = input_columns(self.model), max_steps

    def read(self, request: Window) -> Data:
        """Return a request's target and its past and future covariates."""
        return request.to_data(self.columns, self.model.schema)

    def check_steps(self, steps: int) -> None:
        """Refuse a horizon that would keep the worker from other requests."""
        if steps > self.max_steps:
            raise ValueError(
                f"The request reaches {steps} steps ahead, but this server's limit is "
                f"{self.max_steps}. Ask for fewer, or start it with a larger `--max-steps`."
            )
