"""Euler steps of SDEs of formulas: double wells, coupled in a ring or with multiplicative noise."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import jax_threads  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp
from harness import Case, Peer

from workloads.ensemble import PEER_VALUE_COUNT, STEPS, check_agreement, create_jax_peer

DIFFUSION, STD, T_MAX = 0.7, 0.5, 2.0


def format_drift(axis: int, neighbor: int) -> str:
    return f"x{axis} - x{axis}^3 + 0.5*sin(x{neighbor}) + 0.3*cos(2*t)*exp(-x{axis}^2)"


def drift(x: Any, t: Any) -> Any:
    neighbors = jnp.roll(x, -1, axis=0)
    return x - x**3 + 0.5 * jnp.sin(neighbors) + 0.3 * jnp.cos(2 * t) * jnp.exp(-(x**2))


def simulate(dim: int, width: int, key: Any) -> Any:
    start_key, path_key = jax.random.split(key)
    h = T_MAX / STEPS

    def step(x: Any, inputs: Any) -> tuple[Any, None]:
        t, key = inputs
        return x + h * drift(x, t) + DIFFUSION * h**0.5 * jax.random.normal(key, x.shape), None

    x = STD * jax.random.normal(start_key, (dim, width))
    return jax.lax.scan(step, x, (h * jnp.arange(STEPS), jax.random.split(path_key, STEPS)))[0]


def create_peers(run: Callable[[int, Any], Any], dim: int, particles: int) -> list[Peer]:
    particles = min(particles, PEER_VALUE_COUNT // dim)
    widths = [max(values // dim, 16) for values in (2**11, 2**14, 2**17)]
    return [
        create_jax_peer("JAX", run, generator, width, particles, STEPS)
        for generator, width in product(("threefry2x32", "rbg"), widths)
    ]


def create_case(particles: float, variant: str = "", dim: int = 2) -> Case:
    experiment = {
        "data": {"type": "gaussian", "mean": [0] * dim, "std": STD},
        "process": {
            "type": "formula",
            "drift": [format_drift(i + 1, (i + 1) % dim + 1) for i in range(dim)],
            "diffusion": DIFFUSION,
            "t_max": T_MAX,
        },
        "stages": {
            "run": {
                "do": "simulate",
                "direction": "forward",
                "integrator": "euler",
                "steps": STEPS,
                "particles": int(particles),
                "record": {"quadratic_variation": False},
            }
        },
    }
    return Case(
        name="formula drift" + (variant and f", {variant}"),
        unit="particle-steps",
        work=int(particles) * STEPS,
        experiment=experiment,
        create_peers=partial(create_peers, partial(simulate, dim), dim, int(particles)),
        check_agreement=check_agreement,
        headline=not variant,
    )


def simulate_multiplicative(width: int, key: Any) -> Any:
    start_key, path_key = jax.random.split(key)
    h = T_MAX / STEPS

    def step(x: Any, key: Any) -> tuple[Any, None]:
        noise = DIFFUSION * jnp.sqrt(h * (1 + x**2)) * jax.random.normal(key, x.shape)
        return x + h * (x - x**3) + noise, None

    x = STD * jax.random.normal(start_key, (2, width))
    return jax.lax.scan(step, x, jax.random.split(path_key, STEPS))[0]


def create_multiplicative_case(particles: float) -> Case:
    case = create_case(particles)
    process = {
        "type": "formula",
        "drift": [f"x{axis} - x{axis}^3" for axis in (1, 2)],
        "diffusion": [f"{DIFFUSION}*sqrt(1 + x{axis}^2)" for axis in (1, 2)],
        "t_max": T_MAX,
    }
    return replace(
        case,
        name="multiplicative noise",
        experiment=case.experiment | {"process": process},
        create_peers=partial(create_peers, simulate_multiplicative, 2, int(particles)),
        target=4,
    )


def generate_cases() -> Iterator[Case]:
    particles = 1.5e6
    yield create_case(particles)
    yield create_multiplicative_case(particles)
    yield create_case(particles / 10, "a tenth the size")
    yield create_case(particles * 10, "ten times the size")
    for dim in (1, 3, 17, 100):
        yield create_case(particles * 2 / dim + 1, f"dimension {dim}", dim)
