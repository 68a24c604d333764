"""Training a perceptron on the ring, and sampling from it by Euler steps of the ODE."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any

import jax_threads  # noqa: F401

# isort: split
import h5py
import jax
import jax.numpy as jnp
import numpy as np
from harness import THREADS, Case, Peer, require_close
from problems import RING_STD, VP, beta, compute_ring_means, log_alpha, make_ring_data
from stored_weights import WeightReader, create_stored_source

LAYER_COUNT, TIME_FEATURES, STEPS = 3, 16, 50
MIN_LEVEL, MAX_LEVEL = 0.01, 100.0
LEARNING_RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.99, 1e-8
PEER_PARTICLES = 2**15


@dataclass(frozen=True)
class Network:
    """undiffuse's MLP: a correction to the data's Gaussian fit. States are [dim][batch]."""

    dim: int = 2
    units: int = 128

    @property
    def shapes(self) -> list[list[tuple[int, int]]]:
        """Of each layer's matrices and then its bias."""
        sizes = [self.dim] + [self.units] * LAYER_COUNT + [self.dim]
        layers = [[(rows, columns), (rows, 1)] for columns, rows in pairwise(sizes)]
        layers[0].insert(1, (self.units, TIME_FEATURES))
        return layers

    @property
    def flops(self) -> int:
        """Of one evaluation, with the time folded into a bias."""
        return 2 * sum(layer[0][0] * layer[0][1] for layer in self.shapes)

    @property
    def std(self) -> Any:
        return np.sqrt(compute_ring_means(self.dim).var(0) + RING_STD**2).astype(np.float32)[
            :, None
        ]

    def model(self) -> dict[str, Any]:
        hidden = [self.units] * LAYER_COUNT
        return {"type": "mlp", "hidden": hidden, "min_level": MIN_LEVEL, "max_level": MAX_LEVEL}

    def create_initial_weights(self) -> Any:
        generator = np.random.default_rng(0)
        weights = [[np.zeros(shape, np.float32) for shape in layer] for layer in self.shapes]
        for *matrices, _ in weights[:-1]:
            for matrix in matrices:
                std = np.sqrt(2 / matrix.shape[1] / len(matrices))
                matrix[:] = generator.normal(0, std, matrix.shape)
        return weights

    def read_weights(self, group: Any) -> Any:
        reader = WeightReader(create_stored_source(group), np.asarray)
        return [reader(*layer) for layer in self.shapes]


def apply_backbone(batch_first: bool, weights: Any, u: Any, level: Any) -> Any:
    normalized_time = jnp.log(jnp.atleast_1d(level) / MIN_LEVEL) / np.log(MAX_LEVEL / MIN_LEVEL)
    angle = np.pi / 2 * jnp.arange(1, TIME_FEATURES // 2 + 1)[:, None] * normalized_time
    inputs = [u, jnp.stack([jnp.sin(angle), jnp.cos(angle)], 1).reshape(TIME_FEATURES, -1)]
    inputs = [x.T if batch_first else x for x in inputs]
    for *matrices, bias in weights:
        z = bias.T if batch_first else bias
        for matrix, x in reversed(list(zip(matrices, inputs, strict=True))):
            z = z + (x @ matrix.T if batch_first else matrix @ x)
        inputs = [jax.nn.silu(z)]
    return z.T if batch_first else z


def compute_denoising_loss(
    net: Network, batch_first: bool, batch: int, weights: Any, key: Any
) -> Any:
    component_key, noise_key, time_key = jax.random.split(key, 3)
    data_noise, z = jax.random.normal(noise_key, (2, net.dim, batch))
    means = jnp.asarray(compute_ring_means(net.dim).T, jnp.float32)
    x = (
        means[:, jax.random.randint(component_key, (batch,), 0, means.shape[1])]
        + RING_STD * data_noise
    )
    cutoff_level = float(net.std.max())
    limits = np.arcsinh(cutoff_level / MAX_LEVEL), np.arcsinh(cutoff_level / MIN_LEVEL)
    level = cutoff_level / jnp.sinh(
        jax.random.uniform(time_key, (batch,), minval=limits[0], maxval=limits[1])
    )
    total_std = jnp.sqrt(net.std**2 + level**2)
    target = (level * x / net.std - net.std * z) / total_std
    return jnp.mean(
        (apply_backbone(batch_first, weights, (x + level * z) / total_std, level) - target) ** 2
    )


def train(net: Network, batch_first: bool, batch: int, keys: Any) -> Any:
    """The losses of one device, which shares its gradients with the others."""

    def update(state: Any, inputs: Any) -> tuple[Any, Any]:
        (weights, mean, mean_square), (count, key) = state, inputs
        loss = partial(compute_denoising_loss, net, batch_first, batch)
        value, gradient = jax.lax.pmean(jax.value_and_grad(loss)(weights, key), "device")
        mean = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, mean, gradient)
        mean_square = jax.tree.map(
            lambda s, g: BETA2 * s + (1 - BETA2) * g * g, mean_square, gradient
        )
        rate = LEARNING_RATE * jnp.sqrt(1 - BETA2**count) / (1 - BETA1**count)
        weights = jax.tree.map(
            lambda w, m, s: w - rate * m / (jnp.sqrt(s) + EPSILON), weights, mean, mean_square
        )
        return (weights, mean, mean_square), value

    weights = net.create_initial_weights()
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return jax.lax.scan(update, (weights, zeros, zeros), (jnp.arange(len(keys)) + 1.0, keys))[1]


def create_training_peer(
    net: Network, batch: int, updates: int, batch_first: bool, devices: int
) -> Peer:
    keys = jax.random.split(jax.random.key(0), (devices, updates))
    mapped = jax.pmap(partial(train, net, batch_first, batch // devices), "device")
    name = f"JAX, {'[batch][dim]' if batch_first else '[dim][batch]'}, pmap over {devices}"
    return Peer(name, updates, lambda: np.asarray(mapped(keys))[0])


def check_losses(results: h5py.File, theirs: Any) -> None:
    ours = results["fit/loss"][:]
    last = slice(-len(ours) // 4, None)
    # Runs with other seeds differ by about 0.005; an untrained network has the loss 1.
    noise = 5 * np.hypot(ours[last].std(), theirs[last].std()) / np.sqrt(len(ours[last]))
    require_close("loss", ours[last].mean(), theirs[last].mean(), 0.02 + noise)


def sample(net: Network, batch_first: bool, weights: Any, x: Any) -> Any:
    def step(x: Any, t: Any) -> tuple[Any, None]:
        alpha = jnp.exp(log_alpha(t))
        sigma = jnp.sqrt(-jnp.expm1(2 * log_alpha(t)))
        level = jnp.clip(sigma / alpha, MIN_LEVEL, MAX_LEVEL)
        variance = (alpha * net.std) ** 2 + sigma**2
        scale = alpha / sigma**2 * level * net.std / jnp.sqrt(net.std**2 + level**2)
        score = (
            scale * apply_backbone(batch_first, weights, x / jnp.sqrt(variance), level)
            - x / variance
        )
        return x + beta(t) * (x + score) / (2 * STEPS), None

    return jax.lax.scan(step, x, 1 - jnp.arange(STEPS) / STEPS)[0]


def create_sampling_peer(net: Network, batch_first: bool, width: int) -> Peer:
    shape = (THREADS, -(-PEER_PARTICLES // (THREADS * width)), net.dim, width)
    initial_states = np.random.default_rng(0).standard_normal(shape, np.float32)
    weights = net.create_initial_weights()
    mapped = jax.pmap(
        lambda w, x: jax.lax.map(partial(sample, net, batch_first, w), x), None, in_axes=(None, 0)
    )
    name = f"JAX, {'[batch][dim]' if batch_first else '[dim][batch]'}, batch {width}"
    return Peer(
        name,
        initial_states.size // net.dim * STEPS,
        lambda: np.asarray(mapped(weights, initial_states)),
    )


def check_paths(net: Network, results: h5py.File, _: Any) -> None:
    """With our weights, the peer must map our initial states to our final states."""
    paths = results["run/trajectories"][:]
    weights = net.read_weights(results["fit/weights"])
    theirs = sample(net, False, weights, np.float32(paths[:, 0].T))
    require_close("end states", paths[:, -1].T, theirs, 1e-3)


def make_experiment(net: Network, updates: int, batch: int) -> dict[str, Any]:
    fit = {
        "do": "train",
        "iterations": updates,
        "batch": batch,
        "objective": {"noise": "independent"},
        "optimizer": {"learning_rate": LEARNING_RATE, "warmup": 0, "decay": "none"},
    }
    return {
        "data": make_ring_data(net.dim),
        "process": VP,
        "model": net.model(),
        "stages": {"fit": fit},
    }


def create_training_case(variant: str, net: Network, updates: int = 3000, batch: int = 512) -> Case:
    variants = list(product((False, True), sorted({1, THREADS})))
    return Case(
        name="mlp-train" + (variant and f", {variant}"),
        unit="updates",
        work=updates,
        experiment=make_experiment(net, updates, batch),
        create_peers=lambda: [
            create_training_peer(net, batch, updates, *options) for options in variants
        ],
        check_agreement=check_losses,
        flops_per_unit=batch * (3 * net.flops + 4 * net.units * TIME_FEATURES),
        headline=not variant,
    )


def create_sampling_case(variant: str, net: Network, particles: int = 200_000) -> Case:
    sampling_experiment = make_experiment(net, updates=20, batch=512)
    sampling_experiment["stages"]["run"] = {
        "do": "simulate",
        "dynamics": "ode",
        "integrator": "euler",
        "grid": "uniform",
        "steps": STEPS,
        "particles": particles,
        "record": {"trajectories": 16, "quadratic_variation": False},
    }
    variants = list(product((False, True), (128, 512, 4096)))
    return Case(
        name="mlp-sample" + (variant and f", {variant}"),
        unit="particle-steps",
        work=particles * STEPS,
        experiment=sampling_experiment,
        create_peers=lambda: [create_sampling_peer(net, *options) for options in variants],
        check_agreement=partial(check_paths, net),
        target=1.6,
        flops_per_unit=net.flops,
        headline=not variant,
    )


def generate_cases() -> Iterator[Case]:
    default_network = Network()
    yield create_training_case("", default_network)
    yield create_training_case("a tenth the size", default_network, updates=300)
    yield create_training_case("ten times the batch", default_network, updates=1000, batch=5120)
    yield create_sampling_case("", default_network)
    yield create_sampling_case("a tenth the size", default_network, 20_000)
    yield create_sampling_case("ten times the size", default_network, 2_000_000)
    for variant, net in (("100 units", Network(units=100)), ("dimension 3", Network(dim=3))):
        yield create_training_case(variant, net, batch=500)
        yield create_sampling_case(variant, net, 200_001)
