"""The training loop, the optimisers, the shared layers and the data cache."""

import importlib
import itertools
from functools import partial

import numpy as np
import pytest
import torch

from cabinpose.errors import InputError
from cabinpose.geometry import kernel_cache
from cabinpose.geometry.transforms import transform_from_6d
from cabinpose_train.architectures.layers.gathering import gather_rows
from cabinpose_train.architectures.layers.pooling import max_pool
from cabinpose_train.architectures.layers.rotations import orthonormalise_6d
from cabinpose_train.data import cache
from cabinpose_train.engine import loop
from cabinpose_train.engine.checkpoint import StageState, is_stage_complete, restore_checkpoint, save_checkpoint
from cabinpose_train.engine.muon import Muon
from cabinpose_train.engine.optimiser import MuonAdamW, StepDecayAdam
from cabinpose_train.engine.recipe import StageRecipe


def train_linear_layer(stage, checkpoint_path, loss_scale=1.0):
    """Return the progress of each optimiser step. A round has two steps."""
    network, progress_values = torch.nn.Linear(2, 1), []
    optimiser = MuonAdamW(network, stage.learning_rate)
    optimiser.get_learning_rate = lambda progress: progress_values.append(progress) or stage.learning_rate

    def iterate_round(_rng, _round_index):
        for fraction in (0, 0.5):
            yield loop.ForwardPass(network(torch.ones(2)).sum() * loss_scale, torch.zeros(1), fraction)

    loop.run_training_loop(optimiser, iterate_round, stage, seed=0, checkpoint_path=checkpoint_path)
    return progress_values


@pytest.mark.parametrize(("time_limit_s", "expected_round_count"), [(None, 10), (1000, 10), (4.5, 4), (0.1, 2)])
def test_time_limit_shortens_the_schedule_and_completes_it(time_limit_s, expected_round_count, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "monotonic", partial(next, itertools.count()))  # each round takes 1 s
    stage, path = StageRecipe(rounds=10, learning_rate=0.1, time_limit_s=time_limit_s), tmp_path / "stage.pt"
    progress_values = train_linear_layer(stage, path)
    assert len(progress_values) == 2 * expected_round_count
    assert progress_values[0] == 0
    assert (np.diff(progress_values) > 0).all()
    assert progress_values[-1] + np.diff(progress_values)[-1] == pytest.approx(1)
    assert is_stage_complete(path, stage.rounds)
    assert train_linear_layer(stage, path) == []


def test_divergence_is_reported_and_not_saved(tmp_path):
    with pytest.raises(InputError, match="diverged in round 1"):
        train_linear_layer(StageRecipe(rounds=2, learning_rate=0.1), tmp_path / "stage.pt", loss_scale=np.nan)
    assert not (tmp_path / "stage.pt").exists()


def test_step_decay_schedule_is_restored_from_a_checkpoint(tmp_path):
    network = torch.nn.Linear(2, 1)
    optimiser, learning_rates = StepDecayAdam(network, 0.001, decay_steps=2), []
    for _ in range(5):
        learning_rates.append(optimiser.get_learning_rate(0))
        optimiser.step(network(torch.ones(2)).sum(), 0)
    assert learning_rates == pytest.approx([0.001, 0.001, 0.0007, 0.0007, 0.00049])
    save_checkpoint(tmp_path / "stage.pt", optimiser, StageState(1, 0.5))
    restored = StepDecayAdam(network, 0.001, decay_steps=2)
    assert restore_checkpoint(tmp_path / "stage.pt", restored, 2) == StageState(1, 0.5)
    assert restored.get_learning_rate(0) == pytest.approx(0.00049)


def test_muon_matches_pytorch():
    torch.manual_seed(0)
    initial = [torch.randn(shape) for shape in ((32, 48), (32, 48), (40, 32))]
    actual, expected = ([tensor.clone().requires_grad_() for tensor in initial] for _ in range(2))
    optimisers = Muon(actual, 0.02), torch.optim.Muon(expected, weight_decay=0.02, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for first, second in zip(actual, expected, strict=True):
            first.grad = second.grad = torch.randn_like(first)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
    for first, second, start in zip(actual, expected, initial, strict=True):
        assert (first - second).norm() < 0.05 * (second - start).norm()  # bfloat16 rounding


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_max_pool_matches_pytorch(dtype):
    torch.manual_seed(0)
    # Distinct values, because the two implementations divide the gradient of a tie differently.
    points = (torch.rand(6, 7, 9, 16).argsort(-2) - torch.arange(16) - 0.5).to(dtype).requires_grad_()
    weights = torch.randn(6, 7, 16).to(dtype)
    actual, expected = max_pool(points), points.amax(-2)
    assert torch.equal(actual, expected)
    assert torch.equal(*(torch.autograd.grad(pooled, points, weights)[0] for pooled in (actual, expected)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_gather_rows_matches_pytorch(dtype):
    torch.manual_seed(0)
    rows, indices = torch.randn(9, 16).to(dtype).requires_grad_(), torch.randint(8, (12, 4))
    weights = torch.randint(-8, 8, (12, 4, 16)).to(dtype)
    actual, expected = gather_rows(rows, indices), rows[indices]
    assert torch.equal(actual, expected)
    assert torch.equal(*(torch.autograd.grad(gathered, rows, weights)[0] for gathered in (actual, expected)))


def test_orthonormalisation_matches_the_service():
    rotations_6d = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
    expected = [transform_from_6d(row, np.zeros(3, np.float32))[:3, :3] for row in rotations_6d]
    np.testing.assert_allclose(orthonormalise_6d(torch.from_numpy(rotations_6d)), expected, atol=1e-4)


def test_cache_path_changes_with_an_imported_source_file(tmp_path, monkeypatch):
    (package := tmp_path / "toy_simulator").mkdir()
    (package / "stills.py").write_text("from toy_simulator.sensor import NOISE\ndef render(): return NOISE\n")
    monkeypatch.syspath_prepend(tmp_path)
    paths = []
    for noise in (1, 1, 2):
        (package / "sensor.py").write_text(f"NOISE = {noise}\n")
        for cached_function in filter(lambda value: hasattr(value, "cache_clear"), vars(kernel_cache).values()):
            cached_function.cache_clear()
        paths.append(cache.get_cache_path(tmp_path, importlib.import_module("toy_simulator.stills").render, 7))
    assert paths[0] == paths[1] != paths[2]


def test_worker_processes_run_every_task(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.os, "process_cpu_count", lambda: 2)
    cache.run_in_processes([partial((tmp_path / str(index)).touch) for index in range(9)], "files")
    assert len(list(tmp_path.iterdir())) == 9
