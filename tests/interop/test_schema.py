"""The JSON Schema accepts every shipped experiment, and rejects what the program rejects."""

import json
import os
import subprocess
from pathlib import Path

import pytest

jsonschema = pytest.importorskip("jsonschema")
yaml = pytest.importorskip("yaml")

EXPERIMENTS = sorted((Path(__file__).parents[2] / "experiments").rglob("*.yaml"))


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(subprocess.check_output([os.environ["UNDIFFUSE"], "plugins", "--schema"]))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_shipped_experiments_are_valid(validator):
    assert EXPERIMENTS
    for path in EXPERIMENTS:
        errors = validator.iter_errors(yaml.safe_load(path.read_text(encoding="utf-8")))
        assert [(path.name, error.message) for error in errors] == []


@pytest.mark.parametrize(
    "invalid_entry",
    [
        "step: 10",
        "steps: -1",
        "steps: many",
        "direction: backward",
        "integrator: huen",
        "record: {tims: 3}",
        "model: {bias: 0.1}",
        "model: {type: perturbed, base: {type: exact, bias: 0.1}}",
    ],
)
def test_invalid_key_or_value_is_rejected(validator, invalid_entry):
    experiment = "{data: gaussian, stages: {a: {do: simulate, particles: 1e6, %s}}}"
    assert validator.is_valid(yaml.safe_load(experiment % "steps: 10"))
    assert not validator.is_valid(yaml.safe_load(experiment % invalid_entry))
