"""Real output opens in h5py and xarray, with its dimensions, coordinates and units."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import pytest

h5py = pytest.importorskip("h5py")
np = pytest.importorskip("numpy")
xr = pytest.importorskip("xarray")

MANUAL = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
ENGINES = ["netcdf4", "h5netcdf"]

EXPERIMENT = """
title: Größen
data: {type: gaussian, mean: [2, 0], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}
stages:
  recorded:
    do: simulate
    direction: forward
    steps: 6
    particles: 50
    record: {times: 3, snapshots: 7, trajectories: 4, two_time_covariance: true,
             marginals: {bins: 5}}
  swept:
    do: simulate
    dynamics: ode
    sweep: {integrator: [euler, {type: dpmpp, order: 2}], steps: [3, 5], particles: [10, 20]}
    record: {trajectories: 2}
  table:
    do: simulate
    data: {type: file, path: table.csv}
    model: empirical
    steps: 5
    particles: 10
  images:
    do: simulate
    data: {type: file, path: images.npy}
    model: empirical
    steps: 5
    particles: 3
    record: {snapshots: 2}
  many:
    do: simulate
    data: {type: gaussian, mean: [0]}
    direction: forward
    steps: 1
    particles: 1_100_000
  orders:
    do: convergence
    particles: 20
    steps: [4, 8, 16]
  densities:
    do: likelihood
    examples: 5
  learning:
    do: train
    model: {type: mlp, hidden: [4]}
    iterations: 3
"""


def run_undiffuse(*arguments, directory):
    return subprocess.check_output([os.environ["UNDIFFUSE"], *arguments], cwd=directory, text=True)


def run_experiment(experiment, directory):
    (directory / "out.yaml").write_text(experiment, encoding="utf-8")
    run_undiffuse("run", "out.yaml", "--quiet", directory=directory)
    return directory / "out.h5"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    (directory / "table.csv").write_text("höhe,mass (kg)\n1,2\n2,5\n4,3\n", encoding="utf-8")
    np.save(directory / "images.npy", np.arange(4 * 6 * 5, dtype=np.uint8).reshape(4, 6, 5))
    return run_experiment(EXPERIMENT, directory)


def is_scale(dataset):
    return h5py.h5ds.is_scale(dataset.id)


def list_members(path, kind):
    names = []
    with h5py.File(path) as file:
        file.visititems(lambda name, item: names.append(name) if isinstance(item, kind) else None)
    return names


def test_every_dataset_has_units_long_name_and_dimension_scales(results):
    with h5py.File(results) as file:
        for name in list_members(results, h5py.Dataset):
            dataset = file[name]
            assert dataset.attrs["units"] and dataset.attrs["long_name"], name
            if not is_scale(dataset):
                assert tuple(len(axis[0]) for axis in dataset.dims) == dataset.shape, name


@pytest.mark.parametrize("engine", ENGINES)
def test_xarray_matches_h5py_in_every_group(results, engine):
    for group in list_members(results, h5py.Group):
        with xr.open_dataset(results, group=group, engine=engine) as opened:
            loaded = opened.load()
        with h5py.File(results) as file:
            stored = {k: v for k, v in file[group].items() if isinstance(v, h5py.Dataset)}
            assert set(loaded.data_vars) == {k for k, v in stored.items() if not is_scale(v)}
            for name, variable in loaded.data_vars.items():
                assert list(variable.dims) == stored[name].attrs.get("axes", "").split()
                assert variable.units == stored[name].attrs["units"]
                np.testing.assert_array_equal(variable, stored[name][()])


@pytest.mark.parametrize("engine", ENGINES)
def test_dimensions_and_coordinates_are_named(results, engine):
    def load_stage(group):
        return xr.load_dataset(results, group=group, engine=engine)

    assert load_stage("/").title == "Größen"
    assert load_stage("recorded").two_time_covariance.dims == ("time", "time2", "dim")
    assert list(load_stage("recorded").time) == [0, 1.5, 3]

    swept = load_stage("swept")
    assert swept.variance.dims == ("integrator", "steps", "particles", "time", "dim")
    assert list(swept.integrator.values) == ["euler", "dpmpp(order=2)"]
    assert swept.evaluations.sel(integrator="euler", steps=5, particles=10) == 5
    point = load_stage("swept/point_6")
    assert (point.integrator, point.steps, point.particles) == ("dpmpp(order=2)", 5, 10)
    assert point.trajectories.sizes == {"path": 2, "step": 6, "dim": 2}

    assert list(load_stage("table").dim.values) == ["höhe", "mass (kg)"]
    assert load_stage("images").samples.sizes == {
        "particle": 3,
        "channel": 1,
        "row": 6,
        "column": 5,
    }
    assert load_stage("many").samples.sizes == {"particle": 1_100_000, "dim": 1}
    np.testing.assert_array_equal(load_stage("many").coords["particle"], np.arange(1_100_000))


@pytest.mark.parametrize("engine", ENGINES)
def test_stage_round_trips_through_netcdf(results, engine, tmp_path):
    stage = xr.load_dataset(results, group="swept", engine=engine)
    stage.to_netcdf(tmp_path / "copy.nc", engine=engine)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "copy.nc", engine=engine), stage)


def test_json_values_match_result_file(results):
    document = json.loads(run_undiffuse("show", "out.h5", "--json", directory=results.parent))
    swept, stored = document["stages"]["swept"], xr.load_dataset(results, group="swept")
    assert document["format_version"] == 2
    assert swept["datasets"]["variance"]["values"] == stored.variance.values.tolist()
    assert swept["points"]["point_6"]["attributes"]["steps"] == 5
    assert "values" not in document["stages"]["many"]["datasets"]["samples"]
    assert len(swept["summary"]) >= 8 * 4  # each point has a mean and a variance in 2-D
    for line in swept["summary"]:
        assert line["value"] == stored[line["output"]].sel(line["at"])


def test_manual_examples_run(tmp_path, monkeypatch):
    def find_code_blocks(language):
        return re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)

    run_experiment(find_code_blocks("yaml")[0], tmp_path)
    monkeypatch.chdir(tmp_path)
    assert len(find_code_blocks("python")) == 2
    for snippet in find_code_blocks("python"):
        Path("snippet.py").write_text(snippet, encoding="utf-8")
        runpy.run_path("snippet.py")
