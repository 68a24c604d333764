"""The onnx model: against graphs with known outputs, and against PyTorch and diffusers."""

import hashlib
import json
import os
import subprocess

import pytest

h5py = pytest.importorskip("h5py")
np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
POINTS = np.random.default_rng(1).normal(size=(20, 2))
GAUSSIAN_DATA = {"type": "gaussian", "dim": 2}
LINEAR_CHAIN = {
    "type": "gaussian",
    "steps": 1000,
    "schedule": "linear",
    "beta_min": 1e-4,
    "beta_max": 0.02,
}


@pytest.fixture
def run_simulation(tmp_path):
    """Runs one simulate stage on net.onnx; returns the result, with `samples` on success."""

    def run(model, *, data=GAUSSIAN_DATA, process="flow", threads=2, **stage):
        experiment = {
            "data": data,
            "process": process,
            "model": {"type": "onnx", "path": "net.onnx", **model},
            "stages": {"sample": {"do": "simulate", **stage}},
        }
        (tmp_path / "test.yaml").write_text(json.dumps(experiment))
        command = [os.environ["UNDIFFUSE"], "run", "test.yaml", "--force", f"--threads={threads}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        if "has no ONNX Runtime" in result.stderr:
            pytest.skip("built without ONNX Runtime")
        if result.returncode == 0:
            with h5py.File(tmp_path / "test.h5") as results:
                result.samples = results["sample/samples"][...]
        return result

    return run


def get_samples(result):
    assert result.returncode == 0, result.stderr
    return result.samples


def make_single_step_keys(t_start, t_end):
    """Returns keys for one Euler ODE step from POINTS, which exposes the network's output."""
    return {
        "start": {"type": "points", "values": POINTS.tolist()},
        "integrator": "euler",
        "dynamics": "ode",
        "grid": [t_start, t_end],
        "final_denoise": False,
    }


def save_product_graph(
    directory, *, batch="batch", dim=2, time_type=FLOAT, order=("x", "t"), has_label=False
):
    """Writes the graph x t, or x (t + label)."""
    helper = onnx.helper
    inputs = {
        "x": helper.make_tensor_value_info("x", FLOAT, [batch, dim]),
        "t": helper.make_tensor_value_info("t", time_type, [batch, 1]),
    }
    inputs = [inputs[name] for name in order]
    nodes = [helper.make_node("Cast", ["t"], ["time"], to=FLOAT)]
    if has_label:
        inputs.append(helper.make_tensor_value_info("label", INT64, [batch, 1]))
        nodes.append(helper.make_node("Cast", ["label"], ["class"], to=FLOAT))
        nodes.append(helper.make_node("Add", ["time", "class"], ["sum"]))
    nodes.append(helper.make_node("Mul", ["x", "sum" if has_label else "time"], ["out"]))
    output = helper.make_tensor_value_info("out", FLOAT, [batch, dim])
    graph = helper.make_graph(nodes, "product", inputs, [output])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, str(directory / "net.onnx"))


def save_scaling_graph(directory, *, has_dropout=False):
    """Writes the graph factor x t, with `factor` in net.onnx.data."""
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info("x", FLOAT, ["batch", 2]),
        helper.make_tensor_value_info("t", FLOAT, ["batch", 1]),
    ]
    nodes = [
        helper.make_node("Mul", ["x", "factor"], ["scaled"]),
        # ONNX Runtime may remove a Dropout whose mask is unused.
        helper.make_node("Dropout", ["x", "ratio", "training"], ["unused", "mask"]),
        helper.make_node("Cast", ["mask"], ["float_mask"], to=FLOAT),
        helper.make_node("Mul", ["scaled", "float_mask"], ["kept"]),
        helper.make_node("Mul", ["kept", "t"], ["out"]),
    ]
    weights = [
        helper.make_tensor("factor", FLOAT, [2], np.ones(2, np.float32).tobytes(), raw=True),
        helper.make_tensor("ratio", FLOAT, [], [0.5]),
        helper.make_tensor("training", onnx.TensorProto.BOOL, [], [has_dropout]),
    ]
    output = helper.make_tensor_value_info("out", FLOAT, ["batch", 2])
    graph = helper.make_graph(nodes, "scaling", inputs, [output], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(
        model,
        str(directory / "net.onnx"),
        save_as_external_data=True,
        location="net.onnx.data",
        size_threshold=0,
    )


def test_external_weights_are_inputs(run_simulation, tmp_path):
    save_scaling_graph(tmp_path)
    get_samples(run_simulation({"predicts": "velocity"}, **make_single_step_keys(0.6, 0.5)))
    digest = hashlib.sha256((tmp_path / "net.onnx.data").read_bytes()).hexdigest()
    with h5py.File(tmp_path / "test.h5") as results:
        assert digest in str(results["provenance"].attrs["inputs"])

    command = [os.environ["UNDIFFUSE"], "run", "test.yaml", "--force", "-o", "net.onnx.data"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "is one of the experiment's inputs" in result.stderr


def test_active_dropout_is_rejected(run_simulation, tmp_path):
    save_scaling_graph(tmp_path, has_dropout=True)
    result = run_simulation({"predicts": "velocity"}, **make_single_step_keys(0.6, 0.5))
    assert result.returncode == 2
    assert "different outputs for the same input" in result.stderr


def test_run_time_error_is_reported(run_simulation, tmp_path):
    """The graph is x table[int(1 / t)], so it passes the test batch at t = 1 and fails later."""
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info("x", FLOAT, ["batch", 2]),
        helper.make_tensor_value_info("t", FLOAT, ["batch", 1]),
    ]
    nodes = [
        helper.make_node("Reciprocal", ["t"], ["reciprocal"]),
        helper.make_node("Cast", ["reciprocal"], ["index"], to=INT64),
        helper.make_node("Gather", ["table", "index"], ["factor"]),
        helper.make_node("Mul", ["x", "factor"], ["out"]),
    ]
    output = helper.make_tensor_value_info("out", FLOAT, ["batch", 2])
    table = helper.make_tensor("table", FLOAT, [2], [1, 1])
    graph = helper.make_graph(nodes, "lookup", inputs, [output], [table])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, str(tmp_path / "net.onnx"))

    result = run_simulation({"predicts": "velocity"}, **make_single_step_keys(0.25, 0.125))
    assert result.returncode == 1
    assert "net.onnx failed at t = 0.25: ONNX Runtime error" in result.stderr


# Under `flow` at t = 0.6, alpha is 0.4 and sigma 0.6. Each gives dx/dt from x and the output.
VELOCITY_BY_PREDICTION = {
    "velocity": lambda x, out: out,
    "clean": lambda x, out: (x - out) / 0.6,
    "noise": lambda x, out: (out - x) / 0.4,
    "score": lambda x, out: (-0.6 * out - x) / 0.4,
    "v": lambda x, out: (x - (0.4 * x - 0.6 * out) / 0.52) / 0.6,
}
FLOAT32_TOLERANCES = {"rtol": 1e-5, "atol": 1e-6}


@pytest.mark.parametrize("predicts", VELOCITY_BY_PREDICTION)
def test_each_prediction_type_is_converted(run_simulation, tmp_path, predicts):
    save_product_graph(tmp_path)
    samples = get_samples(run_simulation({"predicts": predicts}, **make_single_step_keys(0.6, 0.5)))
    velocity = VELOCITY_BY_PREDICTION[predicts](POINTS, 0.6 * POINTS)
    np.testing.assert_allclose(samples, POINTS - 0.1 * velocity, **FLOAT32_TOLERANCES)


@pytest.mark.parametrize(
    ("graph", "keys", "factor"),
    [
        ({}, {"time": "log_snr"}, 2 * np.log(0.4 / 0.6)),
        ({}, {"time": "sigma", "time_scale": 3}, 1.8),
        ({"batch": 3}, {}, 0.6),
        ({"order": ("t", "x")}, {"state_input": "x"}, 0.6),
        ({"has_label": True}, {"classes": 4}, 4.6),
    ],
)
def test_inputs_follow_declared_convention(run_simulation, tmp_path, graph, keys, factor):
    save_product_graph(tmp_path, **graph)
    samples = get_samples(
        run_simulation({"predicts": "velocity", **keys}, **make_single_step_keys(0.6, 0.5))
    )
    np.testing.assert_allclose(samples, POINTS * (1 - 0.1 * factor), **FLOAT32_TOLERANCES)


@pytest.mark.parametrize(
    ("graph", "keys", "message"),
    [
        ({"dim": 3}, {}, "has shape [any, 3], but [256, 2] is required"),
        ({"time_type": INT64}, {}, "is an integer"),
        ({"time_type": onnx.TensorProto.BOOL}, {}, "must be float32"),
        ({}, {"time_input": "time"}, 'no input "time"'),
        ({"has_label": True}, {}, "set `classes`"),
        ({}, {"time": "index"}, "only a chain"),
        ({}, {"path": "test.yaml"}, "cannot use"),
    ],
)
def test_graph_mismatch_is_rejected_at_load(run_simulation, tmp_path, graph, keys, message):
    save_product_graph(tmp_path, **graph)
    result = run_simulation({"predicts": "noise", **keys})
    assert result.returncode == 2
    assert "test.yaml:1:" in result.stderr
    assert message in result.stderr


def export_network(torch, network, x, t, directory):
    batch = {0: torch.export.Dim("batch")}
    torch.onnx.export(network.eval(), (x, t), directory / "net.onnx", dynamic_shapes=(batch, batch))


def test_pytorch_export_matches_pytorch_outputs(run_simulation, tmp_path):
    torch = pytest.importorskip("torch")

    class Velocity(torch.nn.Sequential):
        def forward(self, x, t):
            return super().forward(torch.cat([x, torch.sin(5 * t)[:, None]], dim=1))

    torch.manual_seed(1)
    network = Velocity(torch.nn.Linear(3, 32), torch.nn.SiLU(), torch.nn.Linear(32, 2))
    x, t = torch.tensor(POINTS, dtype=torch.float32), torch.full((len(POINTS),), 0.75)
    export_network(torch, network, x, t, tmp_path)

    model = {"predicts": "velocity"}
    outputs = (
        POINTS - get_samples(run_simulation(model, **make_single_step_keys(0.75, 0.25)))
    ) / 0.5
    np.testing.assert_allclose(outputs, network(x, t).detach().numpy(), **FLOAT32_TOLERANCES)

    runs = [
        run_simulation(model, threads=n, dynamics="ode", steps=10, particles=3000) for n in (1, 3)
    ]
    np.testing.assert_array_equal(get_samples(runs[0]), get_samples(runs[1]))


@pytest.mark.parametrize(
    ("prediction_type", "predicts"), [("epsilon", "noise"), ("v_prediction", "v")]
)
def test_ddim_on_diffusers_unet_matches_diffusers(
    run_simulation, tmp_path, prediction_type, predicts
):
    torch = pytest.importorskip("torch")
    diffusers = pytest.importorskip("diffusers")

    torch.manual_seed(1)
    unet = diffusers.UNet2DModel(
        sample_size=8,
        in_channels=3,
        out_channels=3,
        layers_per_block=1,
        block_out_channels=(8, 16),
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )
    x = torch.randn(5, 3, 8, 8)
    export_network(torch, unet, x, torch.arange(5), tmp_path)
    np.save(tmp_path / "noise.npy", x.numpy())

    scheduler = diffusers.DDIMScheduler(
        clip_sample=False, timestep_spacing="trailing", prediction_type=prediction_type
    )
    scheduler.set_timesteps(20)
    with torch.no_grad():
        for t in scheduler.timesteps:
            x = scheduler.step(unet(x, t).sample, t, x).prev_sample

    noise = {"type": "file", "path": "noise.npy", "standardize": False, "channels": "first"}
    result = run_simulation(
        {"predicts": predicts, "time": "index"},
        data=noise,
        process=LINEAR_CHAIN,
        start=noise,
        integrator="ddim",
        grid="uniform",
        steps=20,
    )
    # diffusers holds its states and its schedule in single precision, through twenty steps.
    error = np.abs(get_samples(result) - x.numpy()).max() / np.abs(x.numpy()).max()
    assert error < 1e-5
