"""The 2015 paper's two toy models: training on the bound K, and measuring it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import jax_threads  # noqa: F401

# isort: split
import h5py
import jax
import jax.numpy as jnp
import numpy as np
from harness import THREADS, Case, Peer, require_close
from stored_weights import WeightReader, create_random_source, create_stored_source

RBF_UNIT_COUNT, SWISS_ROLL_STEPS, FIRST_BETA = 16, 40, 1e-6
BIT_COUNT, PERIOD, HIDDEN_UNIT_COUNT, HEARTBEAT_STEPS, BASE_RATE = 20, 5, 50, 2000, 0.2
LEARNING_RATE = 0.01


@dataclass(frozen=True)
class Chain:
    """`step_kl(weights, t, key, width)` takes a step for each example, or one for all of them."""

    name: str
    steps: int
    experiment: dict[str, Any]
    read_weights: Callable[[WeightReader, Any], Any]  # also takes a train stage's outputs
    step_kl: Callable[[Any, Any, Any, int], Any]
    batch: int
    updates: int
    examples: int


def apply_readout(readouts: Any, t: Any, features: Any) -> Any:
    """A matrix for each step, whose last column is the bias. Features are [unit][example]."""
    matrices = readouts[t - 1]
    if matrices.ndim == 2:
        return matrices[:, :-1] @ features + matrices[:, -1:]
    return jnp.einsum("erf,fe->re", matrices[..., :-1], features) + matrices[..., -1].T


def read_step_readouts(reader: WeightReader, steps: int, rows: int, features: int) -> Any:
    return reader((steps, rows, features + 1))[0]  # the last column is the bias


def read_swiss_roll_weights(reader: WeightReader, fit: Any) -> Any:
    beta = fit["beta"][1:]
    return {
        "units": reader((RBF_UNIT_COUNT, 9))[0],
        "readouts": read_step_readouts(reader, SWISS_ROLL_STEPS, 6, RBF_UNIT_COUNT),
        "logits": jnp.asarray(np.log(beta / (1 - beta)), jnp.float32),
        "moments": jnp.asarray([fit["input_mean"][:], fit["input_std"][:]])[..., None],
    }


def compute_swiss_roll_kl(weights: Any, t: Any, key: Any, width: int) -> Any:
    position_key, noise_key = jax.random.split(key)
    u = jax.random.uniform(position_key, (width,), minval=1.5 * np.pi, maxval=4.5 * np.pi)
    clean = jnp.stack([u * jnp.cos(u) - 2, u * jnp.sin(u) - 0.2122]) / 6.7891
    betas = jnp.append(FIRST_BETA, jax.nn.sigmoid(weights["logits"]))
    log_alpha_bar = jnp.cumsum(jnp.log1p(-betas))
    beta, alpha, noise_variance = (
        betas[t - 1],
        jnp.exp(log_alpha_bar[t - 1] / 2),
        -jnp.expm1(log_alpha_bar[t - 1]),
    )
    mean_coefficient = jnp.exp(log_alpha_bar[t - 2] / 2) * beta / noise_variance
    true_variance = -jnp.expm1(log_alpha_bar[t - 2]) * beta / noise_variance

    mean, std = jax.lax.stop_gradient(weights["moments"])
    x = alpha * (clean - mean) + jnp.sqrt(noise_variance) * jax.random.normal(
        noise_key, clean.shape
    )
    total_variance = (alpha * std) ** 2 + noise_variance
    bias, c1, c2, s1, s2, a11, a12, a21, a22 = weights["units"].T[..., None]
    d1, d2 = x[0] / jnp.sqrt(total_variance[0]) - c1, x[1] / jnp.sqrt(total_variance[1]) - c2
    y1, y2 = jnp.exp(s1) * (a11 * d1 + a12 * d2), jnp.exp(s2) * (a21 * d1 + a22 * d2)
    out = apply_readout(weights["readouts"], t, jax.nn.softmax(bias - (y1**2 + y2**2) / 2, axis=0))

    gate = jax.nn.sigmoid(out[4:])
    denoised = mean + (1 - gate) * alpha * std**2 / total_variance * x + gate * std * out[:2]
    variance = (
        true_variance
        + mean_coefficient** 2 * noise_variance * std** 2 / total_variance * jnp.exp(out[2:4])
    )
    normalized_error = (true_variance + (mean_coefficient * (denoised - clean)) ** 2) / variance
    return (jnp.log(variance / true_variance) + normalized_error - 1).sum(0) / 2


def read_heartbeat_weights(reader: WeightReader, _: Any) -> Any:
    layers = [
        reader((HIDDEN_UNIT_COUNT, columns), (HIDDEN_UNIT_COUNT, 1))
        for columns in (BIT_COUNT, HIDDEN_UNIT_COUNT, HIDDEN_UNIT_COUNT)
    ]
    return {
        "layers": layers,
        "readouts": read_step_readouts(reader, HEARTBEAT_STEPS, BIT_COUNT, HIDDEN_UNIT_COUNT),
    }


def compute_heartbeat_kl(weights: Any, t: Any, key: Any, width: int) -> Any:
    phase_key, noise_key = jax.random.split(key)
    clean = jnp.arange(BIT_COUNT)[:, None] % PERIOD == jax.random.randint(
        phase_key, (width,), 0, PERIOD
    )
    retention, previous_retention, beta = (
        1 - t / HEARTBEAT_STEPS,
        1 - (t - 1) / HEARTBEAT_STEPS,
        1 / (HEARTBEAT_STEPS - t + 1),
    )
    x = jax.random.uniform(noise_key, clean.shape) < retention * clean + (1 - retention) * BASE_RATE
    hidden = (x - BASE_RATE) / np.sqrt(BASE_RATE * (1 - BASE_RATE))
    for matrix, bias in weights["layers"]:
        hidden = jax.nn.sigmoid(matrix @ hidden + bias)
    probability_of_one = jax.nn.sigmoid(
        apply_readout(weights["readouts"], t, hidden) + np.log(BASE_RATE / 0.8)
    )

    resample_probability = beta * jnp.where(x, BASE_RATE, 1 - BASE_RATE)
    from_one, from_zero = (
        (1 - beta) * x + resample_probability,
        (1 - beta) * ~x + resample_probability,
    )
    priors = [previous_retention * bit + (1 - previous_retention) * BASE_RATE for bit in (0, 1)]
    low, high = [p * from_one / (p * from_one + (1 - p) * from_zero) for p in priors]
    true_rate, rate = jnp.where(clean, high, low), low + (high - low) * probability_of_one
    floor = 1e-12  # a float32 rate can round to 1
    zero_log_ratio = jnp.log((1 - true_rate + floor) / (1 - rate + floor))
    return (true_rate * jnp.log(true_rate / rate) + (1 - true_rate) * zero_log_ratio).sum(0)


def create_initial_weights(chain: Chain) -> Any:
    schedule = np.geomspace(FIRST_BETA, 0.9, SWISS_ROLL_STEPS)
    fit = {"beta": schedule, "input_mean": [0.0, 0], "input_std": [1.0, 1]}
    return chain.read_weights(WeightReader(create_random_source(0.1), jnp.asarray), fit)


def train(chain: Chain, batch: int, weights: Any, keys: Any) -> Any:
    def loss(weights: Any, key: Any) -> Any:
        time_key, kl_key = jax.random.split(key)
        t = jax.random.randint(time_key, (batch,), 2, chain.steps + 1)
        return (chain.steps - 1) * chain.step_kl(weights, t, kl_key, batch).mean()

    def update(state: Any, key: Any) -> tuple[Any, None]:
        weights, mean, mean_square = state
        gradient = jax.lax.pmean(jax.grad(loss)(weights, key), "device")
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
        mean_square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, mean_square, gradient)
        deltas = jax.tree.map(
            lambda m, s: LEARNING_RATE * m / (jnp.sqrt(s) + 1e-8), mean, mean_square
        )
        return (jax.tree.map(jnp.subtract, weights, deltas), mean, mean_square), None

    zeros = jax.tree.map(jnp.zeros_like, weights)
    return jax.lax.scan(update, (weights, zeros, zeros), keys)[0][0]


def compute_total_kl(chain: Chain, width: int, weights: Any, key: Any) -> Any:
    def add_step_kl(total: Any, inputs: Any) -> tuple[Any, None]:
        t, key = inputs
        return total + chain.step_kl(weights, t, key, width), None

    steps = jnp.arange(2, chain.steps + 1)
    return jax.lax.scan(add_step_kl, jnp.zeros(width), (steps, jax.random.split(key, len(steps))))[
        0
    ]


def make_blocking(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    return lambda: jax.block_until_ready(function(*arguments))


def create_training_peer(chain: Chain, devices: int) -> Peer:
    updates = chain.updates // 10
    mapped = jax.pmap(partial(train, chain, chain.batch // devices), "device", in_axes=(None, 0))
    keys = jax.random.split(jax.random.key(0), (devices, updates))
    return Peer(
        f"JAX, pmap over {devices}",
        updates,
        make_blocking(mapped, create_initial_weights(chain), keys),
    )


def create_bound_peer(chain: Chain, width: int, generator: str) -> Peer:
    batches = -(-chain.examples // (8 * THREADS * width))
    keys = jax.random.split(jax.random.key(0, impl=generator), (THREADS, batches))
    mapped = jax.pmap(
        lambda w, device_keys: jax.lax.map(partial(compute_total_kl, chain, width, w), device_keys),
        in_axes=(None, 0),
    )
    run = make_blocking(mapped, create_initial_weights(chain), keys)
    return Peer(f"JAX, {generator}, batch {width}", keys.size * width * (chain.steps - 1), run)


def check_bounds(chain: Chain, results: h5py.File, _: Any) -> None:
    """With our trained weights, the peer must find our sum over the steps."""
    reader = WeightReader(create_stored_source(results["fit/weights"]), jnp.asarray)
    theirs = np.asarray(
        compute_total_kl(chain, 256, chain.read_weights(reader, results["fit"]), jax.random.key(1))
    )
    error = np.hypot(results["score/diffusion_term_se"][()], theirs.std() / np.sqrt(theirs.size))
    require_close("sum of KL", -results["score/diffusion_term"][()], theirs.mean(), 5 * error)


def generate_chain_cases(chain: Chain) -> Iterator[Case]:
    def make_experiment(updates: int, examples: int) -> dict[str, Any]:
        fit = {"do": "train", "iterations": updates, "batch": chain.batch}
        fit |= {
            "objective": {"noise": "independent"},
            "optimizer": {"learning_rate": LEARNING_RATE},
        }
        score = {"do": "bound", "examples": examples}
        return chain.experiment | {"stages": {"fit": fit, "score": score}}

    yield Case(
        name=f"{chain.name}-train",
        unit="updates",
        work=chain.updates,
        experiment=make_experiment(chain.updates, 128),
        create_peers=lambda: [
            create_training_peer(chain, devices) for devices in sorted({1, THREADS})
        ],
        check_agreement=partial(check_bounds, chain),
    )
    variants = list(product((256, 2048), ("threefry2x32", "rbg")))
    yield Case(
        name=f"{chain.name}-bound",
        unit="example-steps",
        work=chain.examples * (chain.steps - 1),
        experiment=make_experiment(chain.updates // 100, chain.examples),
        create_peers=lambda: [create_bound_peer(chain, *options) for options in variants],
        check_agreement=partial(check_bounds, chain),
    )


def generate_cases() -> Iterator[Case]:
    learned = {
        "type": "gaussian",
        "steps": SWISS_ROLL_STEPS,
        "schedule": "learned",
        "beta_1": FIRST_BETA,
    }
    radial = {"type": "rbf", "units": RBF_UNIT_COUNT, "output": "gated"}
    swiss_roll = {"data": "swiss_roll", "process": learned, "model": radial}
    yield from generate_chain_cases(
        Chain(
            "swiss-roll",
            SWISS_ROLL_STEPS,
            swiss_roll,
            read_swiss_roll_weights,
            compute_swiss_roll_kl,
            1024,
            10000,
            10**6,
        )
    )
    sigmoids = {
        "type": "mlp",
        "hidden": [HIDDEN_UNIT_COUNT] * 3,
        "activation": "sigmoid",
        "time": "steps",
    }
    binomial = {"type": "binomial", "steps": HEARTBEAT_STEPS, "base_rate": BASE_RATE}
    heartbeat = {"data": "heartbeat", "process": binomial, "model": sigmoids}
    yield from generate_chain_cases(
        Chain(
            "heartbeat",
            HEARTBEAT_STEPS,
            heartbeat,
            read_heartbeat_weights,
            compute_heartbeat_kl,
            8192,
            200,
            4096,
        )
    )
