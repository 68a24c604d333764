"""Data files written by other tools are read as those tools read them."""

import json
import os
import subprocess

import pytest

h5py = pytest.importorskip("h5py")
netcdf = pytest.importorskip("netCDF4")
np = pytest.importorskip("numpy")
yaml = pytest.importorskip("yaml")

VALUES = np.random.default_rng(1).normal(280, 10, (20, 3))


def run_undiffuse(*arguments):
    command = [os.environ["UNDIFFUSE"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def run_experiment(path, title="data", **keys):
    """Stores the data's rows as the initial states of a forward simulation."""
    data = {"type": "file", "path": path.name, **keys}
    stage = {"do": "simulate", "direction": "forward", "start": data, "steps": 1, "particles": 20}
    stage["record"] = {"snapshots": 20}
    experiment = path.with_name("experiment.yaml")
    experiment.write_text(json.dumps({"title": title, "data": data, "stages": {"s": stage}}))
    return run_undiffuse("run", experiment, "-o", path.with_name("out.h5"), "--force")


def check_rows(path, expected, **keys):
    result = run_experiment(path, **keys)
    assert result.returncode == 0, result.stderr
    with h5py.File(path.with_name("out.h5")) as file:
        snapshots = file["s/snapshots"]
        rows = np.take(snapshots, 0, axis=snapshots.attrs["axes"].split().index("time"))
    # Snapshots may be stored in single precision.
    np.testing.assert_allclose(rows[: len(expected)], expected, rtol=1e-6)
    return result


def check_rejected(path, expected_message, **keys):
    result = run_experiment(path, **keys)
    assert result.returncode == 2 and expected_message in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("dtype", "fill_value", "attributes"),
    [
        ("f4", None, {}),
        ("f8", -9999, {}),
        ("f4", None, {"missing_value": np.float32(-99.9)}),
        ("i2", None, {"scale_factor": 0.01, "add_offset": 280.0}),
        ("i2", -1, {"scale_factor": 0.007, "_Unsigned": "true"}),
        ("f8", None, {"valid_range": [270.0, 300.0]}),
    ],
)
def test_netcdf_values_match_netcdf_library(tmp_path, dtype, fill_value, attributes):
    path = tmp_path / "data.nc"
    with netcdf.Dataset(path, "w") as file:
        file.createDimension("row", len(VALUES))
        file.createDimension("column", 3)
        variable = file.createVariable("x", dtype, ("row", "column"), fill_value=fill_value)
        variable.setncatts(attributes)
        variable[:-1] = VALUES[:-1]  # the last row stays unwritten
        variable[3, 1] = np.ma.masked
    with netcdf.Dataset(path) as file:
        expected = np.ma.compress_rows(file["x"][:])
    check_rejected(path, "is missing")
    result = check_rows(path, expected, missing="drop")
    assert f"20 rows read, {20 - len(expected)} dropped" in result.stdout


def test_netcdf3_is_named(tmp_path):
    netcdf.Dataset(tmp_path / "data.nc", "w", format="NETCDF3_CLASSIC").close()
    check_rejected(tmp_path / "data.nc", "nccopy")


def test_matlab_variables_have_matlab_axes(tmp_path):
    path = tmp_path / "data.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=VALUES.T).attrs["MATLAB_class"] = np.bytes_("double")
        file["#refs#/a"] = [0, 0]
    check_rows(path, VALUES)
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("x").attrs["MATLAB_sparse"] = 3
        file["x/data"], file["x/ir"], file["x/jc"] = [1.0, 2.0], [0, 1], [0, 1, 2]
    check_rejected(path, "sparse")
    check_rejected(path, "sparse", dataset="x/data")
    path.write_bytes(b"MATLAB 5.0 MAT-file" + bytes(200))
    check_rejected(path, "-v7.3")


def test_class_names_and_string_settings_are_stored(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("no,010\n1,tea\n2,cafe\u0301\n4,caf\u00e9\n", encoding="utf-8")
    check_rows(path, [[1], [2], [4]], title="on", labels="010", columns=["no"])
    with h5py.File(path.with_name("out.h5")) as file:
        assert json.loads(file["s"].attrs["class_names"]) == ["caf\u00e9", "tea"]
        resolved = yaml.safe_load(file.attrs["resolved"])
    assert resolved["title"] == "on"
    assert resolved["data"]["labels"] == "010" and resolved["data"]["columns"] == ["no"]


def test_terminal_escapes_are_not_printed(tmp_path):
    path = tmp_path / "\x1b[2J" / "data.csv"
    path.parent.mkdir()
    path.write_text("x\x1b[2J\n1\n2\n")
    results = [run_experiment(path, title="\x1b[2J")]
    results.append(run_undiffuse("report", path.with_name("out.h5")))
    results.append(run_undiffuse("check", path.with_name("experiment.yaml")))
    assert "2 rows read; 1 column" in results[-1].stdout
    for result in results:
        assert result.returncode == 0 and "\x1b" not in result.stdout + result.stderr
