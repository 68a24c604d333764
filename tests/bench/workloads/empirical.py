"""A whole sampling run with the exact denoiser of a data set: DDIM from noise level 80 to 0.002."""

import gzip
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax_threads  # noqa: F401

# isort: split
import h5py
import jax
import jax.numpy as jnp
import numpy as np
from harness import THREADS, Case, Peer, require_close

FASHION_MNIST_PATH = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
IDX_HEADER_SIZE = 16
PIXEL_COUNT = 784
MAX_SIGMA, MIN_SIGMA = 80.0, 0.002
STEPS = 32
KARRAS_POWER = 7


def load_examples(count: int, dim: int) -> Any:
    """Fashion-MNIST on [-1, 1]; in fewer dimensions, its leading principal components."""
    with gzip.open(FASHION_MNIST_PATH) as file:
        pixels = np.frombuffer(
            file.read(IDX_HEADER_SIZE + count * PIXEL_COUNT)[IDX_HEADER_SIZE:], np.uint8
        )
    images = pixels.reshape(count, PIXEL_COUNT) / 127.5 - 1
    if dim < PIXEL_COUNT:
        images -= images.mean(0)
        images = images @ np.linalg.eigh(images.T @ images)[1][:, -dim:]
    return images.astype(np.float32)


def generate_initial_states(particles: int, dim: int) -> Any:
    return MAX_SIGMA * np.random.default_rng(0).standard_normal((particles, dim), np.float32)


def compute_sigmas(grid: str) -> Any:
    if grid == "log_snr":
        return np.geomspace(MAX_SIGMA, MIN_SIGMA, STEPS + 1)
    root = 1 / KARRAS_POWER
    inner = np.linspace(MAX_SIGMA**root, MIN_SIGMA**root, STEPS + 1)[1:-1] ** KARRAS_POWER
    return np.array([MAX_SIGMA, *inner, MIN_SIGMA])


def sample(sigmas: Any, data: Any, x: Any) -> Any:
    half_squared_norms = 0.5 * (data**2).sum(1)

    def step(x: Any, pair: Any) -> tuple[Any, None]:
        sigma, next_sigma = pair
        clean = jax.nn.softmax((x @ data.T - half_squared_norms) / sigma**2) @ data
        return clean + next_sigma / sigma * (x - clean), None

    return jax.lax.scan(step, x, (sigmas[:-1], sigmas[1:]))[0]


def create_peers(count: int, dim: int, particles: int, grid: str) -> list[Peer]:
    data = jnp.asarray(load_examples(count, dim))
    sigmas = jnp.asarray(compute_sigmas(grid), jnp.float32)
    mapped = jax.pmap(
        lambda data, device_states: jax.lax.map(partial(sample, sigmas, data), device_states),
        in_axes=(None, 0),
    )

    def create_peer(batch: int) -> Peer:
        x = generate_initial_states(particles, dim).reshape(THREADS, -1, batch, dim)
        return Peer(f"JAX, batch {batch}", particles * STEPS, lambda: np.asarray(mapped(data, x)))

    particles_per_thread = particles // THREADS
    return [
        create_peer(batch)
        for batch in sorted(
            {min(particles_per_thread, 16), min(particles_per_thread, 128), particles_per_thread}
        )
    ]


def check_agreement(results: h5py.File, peer_output: Any) -> None:
    """Both end at the same examples, except for particles that start on a basin boundary."""
    ours = results["run/samples"][:]
    is_mismatch = np.abs(ours - peer_output.reshape(ours.shape)).max(1) > 0.1
    require_close("fraction of particles with different final states", is_mismatch.mean(), 0, 0.02)


def write_inputs(count: int, dim: int, particles: int, directory: Path) -> None:
    np.save(directory / "examples.npy", load_examples(count, dim))
    np.save(directory / "starts.npy", generate_initial_states(particles, dim))


def create_case(
    variant: str = "",
    count: int = 10_000,
    dim: int = PIXEL_COUNT,
    grid: str = "log_snr",
    particles_per_thread: int = 512,
) -> Case:
    particles = particles_per_thread * THREADS
    stage = {
        "do": "simulate",
        "integrator": "ddim",
        "grid": compute_sigmas(grid).tolist(),
        "start": {"type": "file", "path": "starts.npy", "standardize": False},
        "record": {"quadratic_variation": False},
    }
    return Case(
        name="empirical" + (variant and f", {variant}"),
        unit="particle-steps",
        work=particles * STEPS,
        experiment={
            "data": {"type": "file", "path": "examples.npy", "standardize": False},
            "process": {"type": "ve", "schedule": "edm", "t_max": MAX_SIGMA},
            "model": "empirical",
            "stages": {"run": stage},
        },
        create_peers=partial(create_peers, count, dim, particles, grid),
        check_agreement=check_agreement,
        prepare=partial(write_inputs, count, dim, particles),
        headline=not variant,
    )


def generate_cases() -> Iterator[Case]:
    yield create_case()
    yield create_case("Karras grid", grid="karras")
    yield create_case("1,000 images", count=1000, particles_per_thread=4096)
    yield create_case("60,000 images", count=60_000)
    for dim in (2, 17, 100):
        yield create_case(f"dimension {dim}", dim=dim, particles_per_thread=2048)
