"""The stream of simulated patches: rendered on every core, and held in a ring buffer on the training device."""

import os
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cabinpose_train.architectures.face.config import FaceStageRecipe
from cabinpose_train.simulation.bodies import load_bodies
from cabinpose_train.simulation.infrared.close_up_samples import generate_eye_samples, generate_mouth_samples
from cabinpose_train.simulation.infrared.head_samples import generate_head_samples

_PREFETCH_ROUNDS = 2
_EYES_PER_MOUTH = 4
_HEAD_FRACTION = 0.4


class SampleChunk(NamedTuple):
    eyes: NDArray[np.void]
    mouths: NDArray[np.void]


def generate_sample_chunk(seed: tuple[int, ...], stage: FaceStageRecipe) -> SampleChunk:
    rng, head_count = np.random.default_rng(seed), round(_HEAD_FRACTION * stage.chunk_size)
    head_samples = generate_head_samples(rng, load_bodies(0, stage.people), head_count)
    eyes = np.concatenate([head_samples, generate_eye_samples(rng, stage.chunk_size - head_count)])
    return SampleChunk(eyes, generate_mouth_samples(rng, -(-stage.chunk_size // _EYES_PER_MOUTH)))


class RingBuffer:
    """The samples of the latest `window_rounds` rounds, as one tensor for each field."""

    def __init__(self, round_size: int, window_rounds: int, device: torch.device) -> None:
        self._round_size, self._capacity, self._device = round_size, round_size * window_rounds, device
        self._fields: dict[str, Tensor] = {}
        self.sample_count = 0

    def store_round(self, round_index: int, samples: NDArray[np.void]) -> None:
        start = round_index * self._round_size % self._capacity
        for name in samples.dtype.names or ():
            values = torch.from_numpy(samples[name].copy())
            if name not in self._fields:
                self._fields[name] = values.new_empty((self._capacity, *values.shape[1:]), device=self._device)
            self._fields[name][start : start + self._round_size] = values
        self.sample_count = min((round_index + 1) * self._round_size, self._capacity)

    def get_batch(self, indices: Tensor) -> dict[str, Tensor]:
        return {name: values[indices] for name, values in self._fields.items()}


class SampleStream:
    """A chunk depends only on the seed and its index, so a resumed run renders the same window again."""

    def __init__(self, pool: ProcessPoolExecutor, stage: FaceStageRecipe, seed: int, device: torch.device) -> None:
        self._pool, self._stage, self._seed = pool, stage, seed
        window_rounds = min(stage.window_rounds, stage.rounds)
        self.eyes = RingBuffer(stage.chunks * stage.chunk_size, window_rounds, device)
        self.mouths = RingBuffer(stage.chunks * -(-stage.chunk_size // _EYES_PER_MOUTH), window_rounds, device)
        self._pending: dict[int, list[Future[SampleChunk]]] = {}
        self._next_round = 0

    def advance_to(self, round_index: int) -> None:
        """Wait until the buffers hold the window that ends with `round_index`."""
        for index in range(max(self._next_round, round_index + 1 - self._stage.window_rounds), round_index + 1):
            for prefetched in range(index, min(index + 1 + _PREFETCH_ROUNDS, self._stage.rounds)):
                if prefetched not in self._pending:
                    self._pending[prefetched] = [
                        self._pool.submit(generate_sample_chunk, (self._seed, prefetched, chunk), self._stage)
                        for chunk in range(self._stage.chunks)
                    ]
            chunks = [future.result() for future in self._pending.pop(index)]
            self.eyes.store_round(index, np.concatenate([chunk.eyes for chunk in chunks]))
            self.mouths.store_round(index, np.concatenate([chunk.mouths for chunk in chunks]))
        self._next_round = round_index + 1


@contextmanager
def open_sample_stream(stage: FaceStageRecipe, seed: int, device: torch.device) -> Iterator[SampleStream]:
    load_bodies(0, stage.people)  # fills the cache once, for all workers
    worker_count = min(max(len(os.sched_getaffinity(0)) - 1, 1), stage.chunks)
    pool = ProcessPoolExecutor(worker_count, mp_context=get_context("spawn"))
    try:
        yield SampleStream(pool, stage, seed, device)
    finally:
        pool.shutdown(cancel_futures=True)
