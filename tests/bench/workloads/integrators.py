"""The ring in reverse with its exact score: the SDE by SRA1, and the ODE by DPM-Solver++ 2M."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import jax_threads  # noqa: F401

# isort: split
import diffrax
import jax
import jax.numpy as jnp
import lineax
import numpy as np
from harness import THREADS, Case, Peer
from problems import RING_STD, VP, beta, compute_ring_means, log_alpha, make_ring_data

from workloads.ensemble import (
    MAX_UNROLLED_SIZE,
    Score,
    check_agreement,
    compute_marginal,
    compute_matrix_score,
    compute_unrolled_score,
    create_jax_peer,
    sample_noised_ring,
)

STEPS = 100
PEER_VALUE_COUNT = 2**17  # particles times dimensions in one timed run of a peer
DPMPP_TIMES = np.linspace(1, 0.03, STEPS + 1) ** 2
DPMPP_ALPHA = np.exp(log_alpha(DPMPP_TIMES))
DPMPP_SIGMA = np.sqrt(1 - DPMPP_ALPHA**2)


def compute_reverse_drift(score: Score, t: Any, x: Any) -> Any:
    """Per unit of reversed time."""
    return beta(t) * (score(x, *compute_marginal(t)) + 0.5 * x)


def solve_sra1_jax(means: Any, score: Score, width: int, key: Any) -> Any:
    start_key, path_key = jax.random.split(key)
    h = 1 / STEPS

    def step(x: Any, inputs: Any) -> tuple[Any, None]:
        t, key = inputs
        z, area = jax.random.normal(key, (2, *x.shape))
        mean_path = 0.5 * (z + area / np.sqrt(3))
        start_noise_scale, end_noise_scale = jnp.sqrt(h * beta(t)), jnp.sqrt(h * beta(t - h))
        first_drift = compute_reverse_drift(score, t, x)
        second_drift = compute_reverse_drift(
            score, t - 0.75 * h, x + 0.75 * h * first_drift + 1.5 * end_noise_scale * mean_path
        )
        return x + h * (first_drift + 2 * second_drift) / 3 + end_noise_scale * z + (
            start_noise_scale - end_noise_scale
        ) * mean_path, None

    inputs = (1 - jnp.arange(STEPS) * h, jax.random.split(path_key, STEPS))
    return jax.lax.scan(step, sample_noised_ring(means, width, start_key, 1.0), inputs)[0]


def solve_sra1_diffrax(means: Any, score: Score, width: int, key: Any) -> Any:
    start_key, path_key = jax.random.split(key)
    x = sample_noised_ring(means, width, start_key, 1.0)
    noise = diffrax.UnsafeBrownianPath(x.shape, path_key, levy_area=diffrax.SpaceTimeLevyArea)
    terms: Any = diffrax.MultiTerm(
        diffrax.ODETerm(lambda s, x, _: compute_reverse_drift(score, 1 - s, x)),
        diffrax.ControlTerm(
            lambda s, x, _: lineax.DiagonalLinearOperator(jnp.full_like(x, jnp.sqrt(beta(1 - s)))),
            noise,
        ),
    )
    solution = diffrax.diffeqsolve(
        terms, diffrax.SRA1(), 0.0, 1.0, 1 / STEPS, x, adjoint=diffrax.ForwardMode()
    )
    return solution.ys[0]


def solve_dpmpp_jax(means: Any, score: Score, width: int, key: Any) -> Any:
    h = np.diff(np.log(DPMPP_ALPHA / DPMPP_SIGMA))
    gain = -DPMPP_ALPHA[1:] * np.expm1(-h)
    extrapolation = np.concatenate([[0], h[1:] / h[:-1] / 2])
    sigma_ratio = DPMPP_SIGMA[1:] / DPMPP_SIGMA[:-1]

    def step(state: Any, inputs: Any) -> tuple[Any, None]:
        x, previous = state
        t, sigma, sigma_ratio, gain, extrapolation = inputs
        alpha, variance = compute_marginal(t)
        clean = (x + sigma**2 * score(x, alpha, variance)) / alpha
        return (sigma_ratio * x + gain * (clean + extrapolation * (clean - previous)), clean), None

    inputs = jnp.asarray(
        [DPMPP_TIMES[:-1], DPMPP_SIGMA[:-1], sigma_ratio, gain, extrapolation], jnp.float32
    ).T
    x = sample_noised_ring(means, width, key, 1.0)
    return jax.lax.scan(step, (x, x), inputs)[0][0]


def create_diffusers_peer(means: Any, particles: int) -> Peer:
    import torch
    from diffusers import DPMSolverMultistepScheduler

    torch.set_num_threads(THREADS)
    # A chain with exactly our times, all of which are passed to the scheduler.
    alpha_bar = np.concatenate([[1], DPMPP_ALPHA[::-1] ** 2])
    scheduler: Any = DPMSolverMultistepScheduler(
        num_train_timesteps=STEPS + 1,
        trained_betas=1 - alpha_bar[1:] / alpha_bar[:-1],
        prediction_type="sample",
        final_sigmas_type="sigma_min",
    )
    centers = torch.tensor(means, dtype=torch.float32)
    start = torch.tensor(np.asarray(sample_noised_ring(means, particles, jax.random.key(0), 1.0)))

    def run() -> Any:
        scheduler.set_timesteps(timesteps=list(range(STEPS, 0, -1)))
        x = start
        for timestep, alpha in zip(scheduler.timesteps, DPMPP_ALPHA, strict=False):
            variance = 1 + alpha**2 * (RING_STD**2 - 1)
            logits = centers @ x - 0.5 * alpha * (centers**2).sum(1, keepdim=True)
            center = centers.T @ torch.softmax(logits * (alpha / variance), 0)
            clean = center + (x - alpha * center) * (alpha * RING_STD**2 / variance)
            x = scheduler.step(clean, timestep, x).prev_sample
        return x.numpy()[None, None]

    return Peer("diffusers", particles * STEPS, run)


def create_peers(integrator: str, means: Any, particles: int) -> list[Peer]:
    dim = means.shape[1]
    particles = min(particles, PEER_VALUE_COUNT // dim)
    score = partial(
        compute_unrolled_score if means.size <= MAX_UNROLLED_SIZE else compute_matrix_score, means
    )
    solvers: dict[str, Callable[..., Any]] = {"JAX": solve_dpmpp_jax}
    generators = ["threefry2x32"]
    if integrator == "sra1":
        solvers = {"JAX": solve_sra1_jax, "diffrax": solve_sra1_diffrax}
        generators.append("rbg")
    widths = [max(values // dim, 16) for values in (2**11, 2**14)]
    variants = [
        create_jax_peer(name, partial(solver, means, score), generator, width, particles, STEPS)
        for (name, solver), generator, width in product(solvers.items(), generators, widths)
    ]
    return (
        variants if integrator == "sra1" else [*variants, create_diffusers_peer(means, particles)]
    )


def create_case(integrator: str, particles: float, variant: str = "", dim: int = 2) -> Case:
    stage = {
        "do": "simulate",
        "integrator": integrator,
        "dynamics": "sde" if integrator == "sra1" else "ode",
        "grid": "uniform" if integrator == "sra1" else DPMPP_TIMES.tolist(),
        "steps": STEPS,
        "particles": int(particles),
        "record": {"quadratic_variation": False},
    }
    return Case(
        name=integrator + (variant and f", {variant}"),
        unit="particle-steps",
        work=int(particles) * STEPS,
        experiment={"data": make_ring_data(dim), "process": VP, "stages": {"run": stage}},
        create_peers=partial(create_peers, integrator, compute_ring_means(dim), int(particles)),
        check_agreement=check_agreement,
        headline=not variant,
    )


def generate_cases() -> Iterator[Case]:
    for integrator, particles in (("sra1", 1.5e6), ("dpmpp", 3e6)):
        yield create_case(integrator, particles)
        yield create_case(integrator, particles / 10, "a tenth the size")
        yield create_case(integrator, particles * 10, "ten times the size")
        for dim in (1, 3, 17, 100):
            yield create_case(integrator, particles * 2 / dim + 1, f"dimension {dim}", dim=dim)
