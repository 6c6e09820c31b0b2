import hashlib
import io
import json
import shutil

import numpy as np
import pytest

from cabinpose.errors import InputError
from cabinpose.inference.bundle import find_bundle_directory
from cabinpose.inference.onnx_backend import has_cuda_driver
from cabinpose.model import Model


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(find_bundle_directory("default"), tmp_path / "copy")


def edit_manifest(bundle_directory, edit):
    manifest = json.loads((bundle_directory / "manifest.json").read_text())
    edit(manifest)
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))


def replace_and_rehash(bundle_directory, name, content):
    (bundle_directory / name).write_bytes(content)
    edit_manifest(
        bundle_directory, lambda manifest: manifest["sha256"].update({name: hashlib.sha256(content).hexdigest()})
    )


def test_default_bundle_is_small_and_loads_without_weights(bundle_directory, default_model):
    assert sum(path.stat().st_size for path in bundle_directory.iterdir()) < 5e6
    (bundle_directory / "weights.pt").unlink()
    assert Model(bundle_directory).sha256 == default_model.sha256


@pytest.mark.parametrize("name", ["extractor.onnx", "temporal.onnx", "golden.npz", "manifest.json"])
def test_error_names_damaged_or_missing_file(bundle_directory, name):
    (bundle_directory / name).write_bytes((bundle_directory / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Model(bundle_directory)
    (bundle_directory / name).unlink()
    with pytest.raises(InputError, match=name):
        Model(bundle_directory)


def test_newer_format_is_rejected(bundle_directory):
    edit_manifest(bundle_directory, lambda manifest: manifest.update(format_version=2))
    with pytest.raises(InputError, match="newer release: format_version"):
        Model(bundle_directory)


def test_wrong_golden_output_is_rejected(bundle_directory):
    golden = dict(np.load(bundle_directory / "golden.npz"))
    golden["extractor_answer"][1] += 0.1
    np.savez(file := io.BytesIO(), **golden)
    replace_and_rehash(bundle_directory, "golden.npz", file.getvalue())
    with pytest.raises(InputError, match="self-test failed: maximum output error"):
        Model(bundle_directory)


def test_invalid_onnx_with_valid_hash_is_rejected(bundle_directory):
    replace_and_rehash(bundle_directory, "extractor.onnx", b"not a network")
    with pytest.raises(InputError, match="does not run"):
        Model(bundle_directory)


def test_unknown_model_error_lists_bundled_models():
    with pytest.raises(InputError, match=r"'defualt'.*default"):
        Model("defualt")


@pytest.mark.skipif(has_cuda_driver(), reason="this machine has a GPU")
@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_missing_provider_is_an_error_and_auto_selects_cpu(provider, default_model):
    assert default_model.provider == "cpu"
    with pytest.raises(InputError, match=f"{provider} is not available"):
        Model(provider=provider)


def test_bound_inputs_are_read_at_each_run(default_model):
    session, rng = default_model.tracking.temporal, np.random.default_rng(0)
    history = np.zeros((32, 12 + default_model.tracking.embedding_size), np.float32)
    run_network = session.bind_inputs({"history": history})
    for _ in range(2):
        history[:] = rng.normal(size=history.shape)
        np.testing.assert_array_equal(run_network()["answer"], session.run({"history": history})["answer"])
