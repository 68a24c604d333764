"""Training image networks on Fashion-MNIST, and sampling from a U-Net by Euler steps of the ODE."""

import gzip
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as functional
from harness import THREADS, Case, Peer, require_close
from image_networks import Layers, Operations, apply_multiscale, apply_unet, replay_weights
from problems import VP, beta, log_alpha
from stored_weights import WeightReader, create_random_source, create_stored_source

FASHION_MNIST_PATH = "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz"
MIN_LEVEL, MAX_LEVEL, LEARNING_RATE, STEPS = 0.01, 100.0, 1e-3, 10
PEER_UPDATES, LEAKY_RELU_SLOPE, VARIANCE_FLOOR = 4, 0.05, 1e-5

torch.set_num_threads(THREADS)


class Torch:
    xp: Any = torch

    def convolve(self, x: Any, filters: Any, bias: Any) -> Any:
        return functional.conv2d(x, filters, bias, padding=filters.shape[2] // 2)

    def normalize(self, x: Any, groups: int) -> Any:
        return functional.group_norm(x, groups, eps=VARIANCE_FLOOR)

    def pool(self, x: Any) -> Any:
        return functional.avg_pool2d(x, 2)

    def upsample(self, x: Any) -> Any:
        return functional.interpolate(x, scale_factor=2)

    def silu(self, x: Any) -> Any:
        return functional.silu(x)

    def leaky_relu(self, x: Any) -> Any:
        return functional.leaky_relu(x, LEAKY_RELU_SLOPE)


class Jax:
    xp: Any = jnp

    def convolve(self, x: Any, filters: Any, bias: Any) -> Any:
        return jax.lax.conv(x, filters, (1, 1), "SAME") + bias[:, None, None]

    def normalize(self, x: Any, groups: int) -> Any:
        grouped = x.reshape(len(x), groups, -1)
        return jax.nn.standardize(grouped, epsilon=VARIANCE_FLOOR).reshape(x.shape)

    def pool(self, x: Any) -> Any:
        return x.reshape(*x.shape[:2], x.shape[2] // 2, 2, -1, 2).mean((3, 5))

    def upsample(self, x: Any) -> Any:
        return x.repeat(2, 2).repeat(2, 3)

    def silu(self, x: Any) -> Any:
        return jax.nn.silu(x)

    def leaky_relu(self, x: Any) -> Any:
        return jax.nn.leaky_relu(x, LEAKY_RELU_SLOPE)


@cache
def load_fashion_mnist() -> tuple[Any, float, float]:
    """The images on [-1, 1], with their mean and standard deviation."""
    pixels = np.frombuffer(
        gzip.decompress(Path(FASHION_MNIST_PATH).read_bytes()), np.uint8, offset=16
    )
    images = (pixels / 127.5 - 1).astype(np.float32).reshape(-1, 1, 28, 28)
    return images, float(images.mean()), float(images.std())


@dataclass(frozen=True)
class Network:
    model: dict[str, Any]
    backbone: Callable[[Layers, Any, Any], Any]

    def layers(self, convert: Callable[[Any], Any], stored: Any = None) -> Any:
        source = create_random_source(0.02) if stored is None else create_stored_source(stored)
        reader = WeightReader(source, torch.from_numpy)
        self.backbone(Layers(Torch(), reader), torch.zeros(1, 1, 28, 28), torch.zeros(1))
        return [[convert(array) for array in layer] for layer in reader.layers]

    def compute_correction(self, ops: Operations, layers: Any, u: Any, level: Any) -> Any:
        normalized_time = ops.xp.log(level / MIN_LEVEL) / np.log(MAX_LEVEL / MIN_LEVEL)
        return self.backbone(Layers(ops, replay_weights(layers)), u, normalized_time)

    def loss(self, ops: Operations, layers: Any, images: Any, z: Any, time_fraction: Any) -> Any:
        _, mean, std = load_fashion_mnist()
        level = MIN_LEVEL * (MAX_LEVEL / MIN_LEVEL) ** time_fraction
        x, noise = images - mean, level[:, None, None, None]
        total_std = ops.xp.sqrt(std**2 + noise**2)
        output = self.compute_correction(ops, layers, (x + noise * z) / total_std, level)
        return ((output - (noise * x / std - std * z) / total_std) ** 2).mean()

    def step(self, ops: Operations, layers: Any, x: Any, t: Any) -> Any:
        (_, mean, std), xp = load_fashion_mnist(), ops.xp
        alpha = xp.exp(log_alpha(t))
        sigma = xp.sqrt(1 - alpha**2)
        level = xp.clip(sigma / alpha, MIN_LEVEL, MAX_LEVEL)
        total_std = xp.sqrt((alpha * std) ** 2 + sigma**2)
        u = (x - alpha * mean) / total_std
        scale = alpha / sigma**2 * level * std / xp.sqrt(std**2 + level**2)
        score = scale * self.compute_correction(ops, layers, u, level) - u / total_std
        return x + beta(t) * (x + score) / (2 * STEPS)


def convert_layout(layout: Any, array: Any) -> Any:
    return array.contiguous(memory_format=layout) if array.ndim == 4 else array


def create_torch_training_peer(net: Network, batch: int, layout: Any) -> Peer:
    layers = net.layers(lambda array: convert_layout(layout, array).requires_grad_())
    adam = torch.optim.Adam(
        [array for layer in layers for array in layer], LEARNING_RATE, fused=True
    )
    images = torch.from_numpy(load_fashion_mnist()[0])

    def run() -> None:
        for _ in range(PEER_UPDATES):
            x = convert_layout(layout, images[torch.randint(len(images), (batch,))])
            adam.zero_grad()
            net.loss(Torch(), layers, x, torch.randn_like(x), torch.rand(batch)).backward()
            adam.step()

    return Peer(f"PyTorch, {str(layout).removeprefix('torch.')}", PEER_UPDATES * batch, run)


def create_jax_training_peer(net: Network, batch: int) -> Peer:
    layers, images = net.layers(jnp.asarray), jnp.asarray(load_fashion_mnist()[0])

    @jax.jit
    def update(state: Any, key: Any) -> Any:
        (weights, mean, mean_square), (index_key, noise_key, time_key) = (
            state,
            jax.random.split(key, 3),
        )
        x = images[jax.random.randint(index_key, (batch,), 0, len(images))]
        draws = jax.random.normal(noise_key, x.shape), jax.random.uniform(time_key, (batch,))
        gradient = jax.grad(partial(net.loss, Jax()))(weights, x, *draws)
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        mean_square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, mean_square, gradient)
        deltas = jax.tree.map(
            lambda m, s: LEARNING_RATE * m / (jnp.sqrt(s) + 1e-8), mean, mean_square
        )
        return jax.tree.map(jnp.subtract, weights, deltas), mean, mean_square

    def run() -> None:
        state = (layers, *[jax.tree.map(jnp.zeros_like, layers)] * 2)
        for key in jax.random.split(jax.random.key(0), PEER_UPDATES):
            state = update(state, key)
        jax.block_until_ready(state)

    return Peer("JAX", PEER_UPDATES * batch, run)


def sample(step: Callable[[Any, Any], Any], convert: Callable[[Any], Any], x: Any) -> Any:
    with torch.no_grad():
        for index in range(STEPS):
            x = step(x, convert(np.float32([1 - index / STEPS])))
    return np.asarray(x)


def generate_sampling_peers(net: Network) -> Iterator[Peer]:
    for batch in (16, 64):
        initial_states = torch.randn(batch, 1, 28, 28)
        for layout in (torch.contiguous_format, torch.channels_last):
            step = partial(net.step, Torch(), net.layers(partial(convert_layout, layout)))
            name = f"PyTorch, {str(layout).removeprefix('torch.')}, batch {batch}"
            yield Peer(name, batch * STEPS, partial(sample, step, torch.from_numpy, initial_states))
    compiled = partial(jax.jit(partial(net.step, Jax())), net.layers(jnp.asarray))
    yield Peer(
        "JAX", 64 * STEPS, partial(sample, compiled, jnp.asarray, jnp.asarray(initial_states))
    )


def check_paths(net: Network, results: h5py.File, _: Any) -> None:
    """With our trained weights, the peer must map our initial states to our final states."""
    paths = np.float32(results["run/trajectories"][:]).reshape(-1, STEPS + 1, 1, 28, 28) / 127.5 - 1
    step = partial(net.step, Torch(), net.layers(torch.clone, results["fit/weights"]))
    theirs = sample(step, torch.from_numpy, torch.from_numpy(paths[:, 0]))
    require_close("end states", paths[:, -1], theirs, 2e-3)


def make_experiment(net: Network, updates: int, batch: int, particles: int) -> dict[str, Any]:
    return {
        "data": {"type": "file", "path": FASHION_MNIST_PATH},
        "process": VP,
        "model": net.model | {"min_level": MIN_LEVEL, "max_level": MAX_LEVEL},
        "stages": {
            "fit": {
                "do": "train",
                "iterations": updates,
                "batch": batch,
                "optimizer": {"learning_rate": LEARNING_RATE, "warmup": 0, "decay": "none"},
            },
            "run": {
                "do": "simulate",
                "dynamics": "ode",
                "integrator": "euler",
                "grid": "uniform",
                "steps": STEPS,
                "particles": particles,
                "record": {"trajectories": 4, "quadratic_variation": False},
            },
        },
    }


def create_training_case(name: str, net: Network, updates: int, batch: int = 64) -> Case:
    layouts = (torch.contiguous_format, torch.channels_last)
    return Case(
        name=name,
        unit="images",
        work=updates * batch,
        experiment=make_experiment(net, updates, batch, particles=4),
        create_peers=lambda: [
            *map(partial(create_torch_training_peer, net, batch), layouts),
            create_jax_training_peer(net, batch),
        ],
        check_agreement=partial(check_paths, net),
        headline="," not in name,
    )


def create_sampling_case(name: str, net: Network, particles: int) -> Case:
    return Case(
        name=name,
        unit="image-steps",
        work=particles * STEPS,
        experiment=make_experiment(net, updates=2, batch=32, particles=particles),
        create_peers=lambda: list(generate_sampling_peers(net)),
        check_agreement=partial(check_paths, net),
        headline="," not in name,
    )


def create_unet(channels: list[int], blocks: int) -> Network:
    model = {"type": "unet", "channels": channels, "blocks": blocks, "detail": False}
    return Network(model, partial(apply_unet, channels=channels, blocks=blocks))


def generate_cases() -> Iterator[Case]:
    default_unet, odd_width_unet = create_unet([32, 64, 64], 2), create_unet([20, 36, 50], 1)
    paper_network = Network({"type": "multiscale", "activation": "leaky_relu"}, apply_multiscale)
    yield create_training_case("unet-train", default_unet, 50)
    yield create_training_case("unet-train, odd widths and batch", odd_width_unet, 150, batch=50)
    yield create_sampling_case("unet-sample", default_unet, 768)
    yield create_sampling_case("unet-sample, odd widths", odd_width_unet, 2001)
    yield create_training_case("multiscale-train", paper_network, 200)
