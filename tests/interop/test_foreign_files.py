"""Modified or corrupt result files produce error messages and never crash the program."""

import os
import random
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

h5py = pytest.importorskip("h5py")
np = pytest.importorskip("numpy")

FORMAT_1_PATH = Path(__file__).parents[1] / "formats" / "version-1" / "expectations.h5"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copyfile(FORMAT_1_PATH, tmp_path / "altered.h5"))


def run_undiffuse(*arguments):
    command = [os.environ["UNDIFFUSE"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def check_rejected(path, expected_message, command="show"):
    result = run_undiffuse(command, path)
    assert result.returncode == 2, result.stderr
    assert path.name in result.stderr and expected_message in result.stderr


def replace_dataset(file, name, create_dataset):
    attributes = {k: v for k, v in file[name].attrs.items() if not k.endswith("_LIST")}
    del file[name]
    create_dataset(name).attrs.update(attributes)


@pytest.mark.parametrize("command", ["show", "report"])
def test_newer_format_version_is_rejected(path, command):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3
    check_rejected(path, "format_version 3", command)


def test_non_result_file_is_rejected(path):
    with h5py.File(path, "w") as file:
        file["x"] = [1, 2]
    check_rejected(path, "not a result file")


@pytest.mark.parametrize("reference_kind", ["link", "storage", "virtual"])
def test_external_references_are_rejected(path, reference_kind):
    external_path = path.with_name("outside")
    os.mkfifo(external_path)  # opening it would hang
    with h5py.File(path, "r+") as file:
        name, shape = "noising/mean", file["noising/mean"].shape
        layout = h5py.VirtualLayout(shape, "f8")
        layout[...] = h5py.VirtualSource(str(external_path), "x", shape)
        del file[name]
        if reference_kind == "link":
            file[name] = h5py.ExternalLink(str(external_path), "x")
        elif reference_kind == "storage":
            file.create_dataset(name, shape, "f8", external=[(str(external_path), 0, 1000)])
        else:
            file.create_virtual_dataset(name, layout)
    check_rejected(path, "points outside the file")


def test_dataset_inconsistent_with_axes_is_rejected(path):
    with h5py.File(path, "r+") as file:
        replace_dataset(file, "noising/mean", lambda name: file.create_dataset(name, (1, 1), "f8"))
    check_rejected(path, "does not match its axes")


def test_dataset_larger_than_file_is_rejected(path):
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = 1
        file.create_dataset("stage/dim", (10**9,), "i8").make_scale()
        mean = file.create_dataset("stage/mean", (10**9,), "f8")
        mean.attrs.update(axes="dim", headline=1)
    check_rejected(path, "can hold")


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e308, 5e-324, 0])
def test_extreme_values_are_shown_and_plotted(path, value):
    generator = np.random.default_rng(1)

    def corrupt_dataset(_, item):
        if isinstance(item, h5py.Dataset) and item.dtype == "f8":
            item[...] = np.where(generator.random(item.shape) < 0.5, value, item[()])

    with h5py.File(path, "r+") as file:
        file.visititems(corrupt_dataset)
    for arguments in (["show"], ["show", "--json"], ["report"]):
        result = run_undiffuse(*arguments, path)
        assert result.returncode == 0, result.stderr


def test_user_text_is_escaped(path):
    text = "`date` '\"</text><b>&amp; @x %n $1 \\"
    with h5py.File(path, "r+") as file:
        file.attrs["title"] = text + "\x1b[2J"
        file["sampling/integrator"][0] = text
        file["noising/variance"].attrs["units"] = text
        file.move("noising", ".." + text.replace("/", ""))
    figures = path.with_name("figures")
    assert run_undiffuse("report", path, "--figures", figures).returncode == 0
    assert "<b>&amp;" not in path.with_suffix(".html").read_text(encoding="utf-8")
    assert text in "".join(ElementTree.parse(figures / "sampling-sweep.svg").getroot().itertext())
    for figure in figures.glob("*.svg"):
        assert not figure.name.startswith(".")
        ElementTree.parse(figure)
    for arguments in (["show"], ["show", "--json"]):
        assert "\x1b" not in run_undiffuse(*arguments, path).stdout
    assert text in run_undiffuse("show", path).stdout


def test_truncated_file_is_rejected(path):
    original_bytes = path.read_bytes()
    for size in (0, 7, 100, len(original_bytes) // 2, len(original_bytes) - 1):
        path.write_bytes(original_bytes[:size])
        check_rejected(path, "cannot open")


def test_corrupt_string_heap_does_not_crash(path):
    """HDF5 stores strings in heaps that have no checksum, and does not validate their sizes."""
    original_bytes, generator = path.read_bytes(), random.Random(1)
    heap_offset = original_bytes.index(b"GCOL")
    for _ in range(40):
        damaged = bytearray(original_bytes)
        for _ in range(4):
            damaged[heap_offset + generator.randrange(4096)] = generator.randrange(256)
        path.write_bytes(damaged)
        assert run_undiffuse("show", path).returncode in (0, 2)
