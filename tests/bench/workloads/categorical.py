"""Ancestral sampling of a masked Markov chain with its exact denoiser.

The peers find each site's nearest revealed neighbors with cumulative scans, and read tabulated
powers of the transition matrix. The PyTorch peer evaluates only the sites that a step reveals.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax_threads  # noqa: F401

# isort: split
import h5py
import jax
import jax.numpy as jnp
import numpy as np
import torch
from harness import Case, Peer

STEPS = 64
PEER_SITE_COUNT = 2**19


def create_transition(symbols: int) -> Any:
    matrix = np.random.default_rng(0).dirichlet(np.full(symbols, 0.3), symbols) + np.eye(symbols)
    return matrix / 2


def create_tables(symbols: int, length: int) -> tuple[Any, Any]:
    """Returns the left and right factors [distance][neighbor][symbol]; a mask is no neighbor."""
    transition = create_transition(symbols)
    left = np.ones((length + 1, symbols + 1, symbols), np.float32)
    right = left.copy()
    power = np.eye(symbols)
    for distance in range(1, length + 1):
        left[distance, symbols] = power.mean(axis=0)
        power = power @ transition
        left[distance, :symbols], right[distance, :symbols] = power, power.T
    return left, right


def sample_with_jax(left: Any, right: Any, count: int, capacity: int, key: Any) -> Any:
    """Evaluates at most `capacity` sites of each sequence in a step."""
    length, mask = left.shape[0] - 1, left.shape[2]
    sites, rows = jnp.arange(length), jnp.arange(count)[:, None]
    time_key, symbol_key = jax.random.split(key)
    reveal_step = jax.random.randint(time_key, (count, length), 0, STEPS)
    order = jnp.argsort(reveal_step, axis=1)

    def step(carry: Any, inputs: Any) -> tuple[Any, None]:
        (x, done), (index, key) = carry, inputs
        rank = done + jnp.arange(capacity)
        due = order[rows, jnp.minimum(rank, length - 1)]
        is_due = (rank < length) & (reveal_step[rows, due] <= index)
        before = jax.lax.cummax(jnp.where(x < mask, sites, -1), axis=1)[rows, due]
        after = jax.lax.cummin(jnp.where(x < mask, sites, length), axis=1, reverse=True)[rows, due]
        weights = (
            left[due - before, jnp.where(before < 0, mask, x[rows, before])]
            * right[after - due, jnp.where(after == length, mask, x[rows, after])]
        )
        sums = jnp.cumsum(weights, axis=2)
        drawn = (sums < jax.random.uniform(key, (count, capacity, 1)) * sums[..., -1:]).sum(axis=2)
        x = x.at[rows, jnp.where(is_due, due, length)].set(drawn, mode="drop")
        return (x, done + is_due.sum(axis=1, keepdims=True)), None

    start = (jnp.full((count, length), mask, int), jnp.zeros((count, 1), int))
    return jax.lax.scan(step, start, (jnp.arange(STEPS), jax.random.split(symbol_key, STEPS)))[0][0]


def sample_with_torch(left: Any, right: Any, count: int) -> Any:
    length, mask = left.shape[0] - 1, left.shape[2]
    sites = torch.arange(length, dtype=torch.int16)
    x = torch.full((count, length + 1), mask)  # the last column stands for no neighbor
    reveal_step = torch.randint(STEPS, (count, length), dtype=torch.int8)
    for index in range(STEPS):
        rows, due = (reveal_step == index).nonzero(as_tuple=True)
        is_revealed = reveal_step < index
        before = torch.where(is_revealed, sites, -1).cummax(1)[0][rows, due].long()
        flipped = torch.where(is_revealed, sites, length).flip(1).cummin(1)[0]
        after = flipped[rows, length - 1 - due].long()
        sums = (left[due - before, x[rows, before]] * right[after - due, x[rows, after]]).cumsum(1)
        x[rows, due] = (sums < torch.rand(len(rows), 1) * sums[:, -1:]).sum(1)
    return x[:, :length].numpy()


def create_peers(symbols: int, length: int) -> list[Peer]:
    left, right = create_tables(symbols, length)
    capacity = int(length / STEPS + 4 * (length / STEPS) ** 0.5 + 4)
    peers = []
    for count in (PEER_SITE_COUNT // length // 8, PEER_SITE_COUNT // length):
        sample = jax.jit(
            partial(sample_with_jax, jnp.asarray(left), jnp.asarray(right), count, capacity)
        )
        run_jax = partial(lambda function: np.asarray(function(jax.random.key(0))), sample)
        run_torch = partial(
            sample_with_torch, torch.from_numpy(left), torch.from_numpy(right), count
        )
        peers += [Peer("JAX", count, run_jax), Peer("PyTorch", count, run_torch)]
    return peers


def check_agreement(result: h5py.File, samples: Any) -> None:
    """Compares the fraction of equal neighbors, which depends on the denoiser and on the steps."""
    fractions = (samples[:, 1:] == samples[:, :-1]).mean(axis=1)
    se = np.hypot(fractions.std() / len(fractions) ** 0.5, result["run/repeat_fraction_se"][()])
    np.testing.assert_allclose(result["run/repeat_fraction"][()], fractions.mean(), atol=5 * se)


def create_case(particles: float, variant: str = "", symbols: int = 27, length: int = 256) -> Case:
    transition = create_transition(symbols).tolist()
    experiment = {
        "data": {"type": "markov_chain", "transition": transition, "length": length},
        "stages": {
            "run": {
                "do": "simulate",
                "integrator": "ancestral",
                "steps": STEPS,
                "particles": int(particles),
                "record": {"bias": False},
            }
        },
    }
    return Case(
        name="exact Markov-chain denoiser" + (variant and f", {variant}"),
        unit="sequences",
        work=int(particles),
        experiment=experiment,
        create_peers=partial(create_peers, symbols, length),
        check_agreement=check_agreement,
        target=5,
        headline=not variant,
    )


def generate_cases() -> Iterator[Case]:
    particles = 6e4
    yield create_case(particles)
    yield create_case(particles / 10, "a tenth the size")
    yield create_case(particles * 10, "ten times the size")
    yield create_case(particles, "5 symbols, length 101", 5, 101)
    yield create_case(particles / 8, "130 symbols, length 1000", 130, 1000)
