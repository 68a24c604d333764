"""The onnx model with logits, against graphs that are the exact posterior of independent sites."""

import json
import os
import subprocess

import pytest

h5py = pytest.importorskip("h5py")
np = pytest.importorskip("numpy")
onnx = pytest.importorskip("onnx")

FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
PROBABILITIES = np.array([0.7, 0.2, 0.1])
SYMBOL_COUNT, LENGTH = len(PROBABILITIES), 4
ENTROPY = -LENGTH * PROBABILITIES @ np.log(PROBABILITIES)


def save_graph(directory, table, *, has_evidence=False):
    """Writes the graph table[x], optionally plus log q(x | k) under uniform noise at sigma = t."""
    helper = onnx.helper
    inputs = [helper.make_tensor_value_info("x", INT64, ["batch", LENGTH])]
    constants = {"table": table}
    steps = [("Gather", ["table", "x"], "prior" if has_evidence else "logits")]
    if has_evidence:
        inputs.append(helper.make_tensor_value_info("t", FLOAT, ["batch", 1, 1]))
        constants["identity"] = np.eye(SYMBOL_COUNT)
        constants["slopes"] = 1 / SYMBOL_COUNT - np.eye(SYMBOL_COUNT)
        steps += [
            ("Gather", ["identity", "x"], "one_hot"),
            ("Gather", ["slopes", "x"], "slope"),
            ("Mul", ["slope", "t"], "change"),
            ("Add", ["one_hot", "change"], "evidence"),
            ("Log", ["evidence"], "log_evidence"),
            ("Add", ["prior", "log_evidence"], "logits"),
        ]
    graph = helper.make_graph(
        [helper.make_node(operator, operands, [name]) for operator, operands, name in steps],
        "posterior",
        inputs,
        [helper.make_tensor_value_info("logits", FLOAT, ["batch", LENGTH, table.shape[1]])],
        [
            helper.make_tensor(name, FLOAT, array.shape, array.ravel().tolist())
            for name, array in constants.items()
        ],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, str(directory / "net.onnx"))


def run_bound(directory, process, **model):
    rows = [PROBABILITIES.tolist()] * SYMBOL_COUNT
    experiment = {
        "data": {"type": "markov_chain", "transition": rows, "initial": rows[0], "length": LENGTH},
        "process": process,
        "model": {"type": "onnx", "path": "net.onnx", **model},
        "stages": {"score": {"do": "bound", "examples": 20000}},
    }
    (directory / "test.yaml").write_text(json.dumps(experiment))
    command = [os.environ["UNDIFFUSE"], "run", "test.yaml", "--force"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if "has no ONNX Runtime" in result.stderr:
        pytest.skip("built without ONNX Runtime")
    return result


@pytest.mark.parametrize(
    ("process", "predicts", "logit_count"),
    [
        ("masked", "logits", SYMBOL_COUNT),
        ("masked", "logits", SYMBOL_COUNT + 1),
        ("uniform", "logits", SYMBOL_COUNT),
        ("uniform", "leave_one_out", SYMBOL_COUNT),
    ],
)
def test_bound_of_exact_graph_is_the_entropy(tmp_path, process, predicts, logit_count):
    table = np.zeros((SYMBOL_COUNT + 1, logit_count))
    table[:, :SYMBOL_COUNT] = np.log(PROBABILITIES)
    save_graph(tmp_path, table, has_evidence=(process, predicts) == ("uniform", "logits"))
    result = run_bound(tmp_path, process, predicts=predicts, time="sigma")
    assert result.returncode == 0, result.stderr
    with h5py.File(tmp_path / "test.h5") as results:
        bound, error = abs(results["score/bound"][()]), results["score/bound_se"][()]
    assert error < 0.01 * ENTROPY
    assert bound == pytest.approx(ENTROPY, abs=5 * error)


@pytest.mark.parametrize(
    ("table", "predicts", "message"),
    [
        (np.zeros((4, 7)), "logits", "[any, 4, 7]"),
        (np.zeros((4, 3)), "noise", "predicts = noise does not fit"),
        (np.full((4, 3), np.nan), "logits", "NaN"),
    ],
)
def test_invalid_graph_is_an_error(tmp_path, table, predicts, message):
    save_graph(tmp_path, table)
    result = run_bound(tmp_path, "masked", predicts=predicts)
    assert result.returncode in (1, 2)
    assert message in result.stderr
