"""Stored tensors are conventional, and the program checks their names and shapes."""

import os
import shutil
import subprocess

import pytest

h5py = pytest.importorskip("h5py")
np = pytest.importorskip("numpy")

EXPERIMENT = """
data: {type: gaussian, mean: [1, -2], std: [0.5, 2]}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 4}
stages:
  fit:
    do: train
    model: {type: mlp, hidden: [19, 7], time_features: 6, min_level: 0.01, max_level: 2}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.03, average: 0}
  step:
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 1.5
    t_end: 1
    steps: 1
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
  images:
    do: train
    data: {type: file, path: images.npy}
    model: {type: unet, channels: [3, 5], detail: false}
    iterations: 1
    batch: 2
    optimizer: {learning_rate: 1e-6}
"""
LOADING_EXPERIMENT = """
model: {type: trained, file: altered.h5, stage: fit}
stages: {sample: {do: simulate, particles: 2, steps: 2}}
"""


def run_experiment(experiment, directory):
    (directory / "out.yaml").write_text(experiment, encoding="utf-8")
    command = [os.environ["UNDIFFUSE"], "run", "out.yaml", "--quiet", "--threads", "1"]
    return subprocess.run(
        command, cwd=directory, capture_output=True, text=True, timeout=60, check=False
    )


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("weights")
    np.save(directory / "images.npy", np.arange(4 * 6 * 6, dtype=np.uint8).reshape(4, 6, 6))
    run = run_experiment(EXPERIMENT, directory)
    assert run.returncode == 0, run.stderr
    return directory / "out.h5"


def read_tensors(path, stage):
    with h5py.File(path) as file:
        return {name: tensor[:] for name, tensor in file[f"{stage}/weights"].items()}


def test_numpy_reproduces_mlp_from_named_tensors(results):
    weights = read_tensors(results, "fit")
    with h5py.File(results) as file:
        mean, std = file["fit/input_mean"][:], file["fit/input_std"][:]
        samples = file["step/samples"][:]

    def apply_silu(z):
        return z / (1 + np.exp(-z))

    x, t = np.array([[-1, 0.5], [0.25, -0.75], [1.5, 1]]), 1.5
    level, total_std = np.sqrt(t), np.sqrt(std**2 + t)
    angle = np.pi / 2 * np.arange(1, 4) * np.log(level / 0.01) / np.log(2 / 0.01)
    time_features = np.stack([np.sin(angle), np.cos(angle)], 1).ravel()
    hidden = apply_silu(
        (x - mean) / total_std @ weights["hidden.0.weight_0"].T
        + weights["hidden.0.weight_1"] @ time_features
        + weights["hidden.0.bias"]
    )
    hidden = apply_silu(hidden @ weights["hidden.1.weight"].T + weights["hidden.1.bias"])
    output = hidden @ weights["readout.weight"].T + weights["readout.bias"]
    assert np.abs(output).max() > 0.01  # far above the tolerance below

    denoised = mean + std**2 / total_std**2 * (x - mean) + level * std / total_std * output
    expected = x + (1 - t) * (x - denoised) / (2 * t)  # one Euler step of the probability flow
    np.testing.assert_allclose(samples, expected, rtol=0, atol=1e-5)  # the network is float32


def test_image_tensors_have_conventional_shapes_and_real_gains(results):
    weights = read_tensors(results, "images")
    assert weights["conv_in.weight"].shape == (3, 1, 3, 3)
    assert weights["down.1.projection.weight"].shape == (5, 3, 1, 1)
    assert weights["up.0.block.0.norm2.modulation.weight"].shape == (6, 12)
    # One step of 1e-6 from the initial gain of 1.
    np.testing.assert_allclose(weights["norm_out.weight"], np.ones(3), atol=1e-5)


def test_tensor_axes_take_no_storage(results):
    with h5py.File(results) as file:
        for tensor in file["images/weights"].values():
            assert [axis[0].id.get_storage_size() for axis in tensor.dims] == [0] * tensor.ndim


@pytest.mark.parametrize(
    ("name", "values", "expected_message"),
    [
        ("hidden.1.weight", None, '"hidden.1.weight" of shape [7, 19] is missing'),
        ("hidden.1.weight", np.zeros((19, 7)), "shape [19, 7], but the network requires [7, 19]"),
        ("hidden.2.bias", np.zeros(7), '"hidden.2.bias" is not part of the network'),
        ("readout.bias", [0, np.nan], 'element 1 of tensor "readout.bias" is nan'),
    ],
)
def test_mismatched_tensor_is_named(results, tmp_path, name, values, expected_message):
    with h5py.File(shutil.copyfile(results, tmp_path / "altered.h5"), "r+") as file:
        file["fit/weights"].pop(name, None)
        if values is not None:
            file["fit/weights"][name] = values
    run = run_experiment(LOADING_EXPERIMENT, tmp_path)
    assert run.returncode == 2
    assert expected_message in " ".join(run.stderr.split())
