"""The Fokker-Planck equation of a double well in each coordinate, to an error of 1e-6.

The coordinates are independent, so the reference is a product of fine one-dimensional solutions.
Each side runs at the loosest settings that keep the density within 1e-6 of it: we at a tolerance,
and SciPy, with our scheme, at the box, cells and steps that a search found. It has neither our
moving lattice nor our damping of the drift where the density is negligible, which lengthens the
stable step. py-pde's differences are of second order, so it runs only in one dimension, and over
part of the time interval.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import h5py
import numpy as np
import pde
import scipy.fft
from harness import THREADS, Case, Peer, require_close

MAX_ERROR = 1e-6
MEAN, STD = 0.3, 0.4
PERIODIC_STATE_TIME = 2 * np.pi * 40  # after so many periods of the forcing, the density repeats
FINITE_DIFFERENCE_CELL_COUNT = 20000  # py-pde needs more than this for the error


@dataclass(frozen=True)
class Grid:
    half_width: float
    cells: int
    steps: int

    def compute_nodes(self) -> Any:
        return self.half_width * ((2 * np.arange(self.cells) + 1) / self.cells - 1)


@dataclass(frozen=True)
class Problem:
    dim: int
    diffusion: float
    forcing: float
    t_max: float
    tolerance: float
    grid: Grid

    def drift(self, x: Any, t: float) -> Any:
        return x - x**3 + self.forcing * np.sin(t)


def shorten_problem(problem: Problem) -> Problem:
    """Returns a shorter problem with the same solution, to save time on the slower side."""
    time_fraction = min(1, PERIODIC_STATE_TIME / problem.t_max)
    grid = replace(problem.grid, steps=round(time_fraction * problem.grid.steps))
    return replace(problem, t_max=time_fraction * problem.t_max, grid=grid)


def compute_initial_density(x: Any) -> Any:
    return np.exp(-0.5 * ((x - MEAN) / STD) ** 2) / (STD * np.sqrt(2 * np.pi))


def compute_outer_product(density_1d: Any, dim: int) -> Any:
    return reduce(np.multiply.outer, [density_1d] * dim)


def solve(problem: Problem, grid: Grid, dim: int, workers: int) -> Any:
    """Lawson's fourth-order Runge-Kutta method on Fourier modes."""
    x, h, shape = grid.compute_nodes(), problem.t_max / grid.steps, (grid.cells,) * dim
    frequencies = [scipy.fft.fftfreq] * (dim - 1) + [scipy.fft.rfftfreq]
    k = np.ix_(
        *(
            2 * np.pi * compute_frequencies(grid.cells, x[1] - x[0])
            for compute_frequencies in frequencies
        )
    )
    half_step_decay = np.exp(
        -(problem.diffusion**2) * sum(axis_k**2 for axis_k in k) * h / 4
    ).astype(complex)
    derivatives = [-1j * h / 2 * axis_k for axis_k in k]
    autonomous_drift = np.ix_(*[problem.drift(x, 0)] * dim)

    def compute_increment(modes: Any, t: float) -> Any:
        """Returns the advection term times h / 2."""
        p = scipy.fft.irfftn(modes, shape, workers=workers)
        forcing = problem.forcing * np.sin(t)
        terms = (scipy.fft.rfftn((f + forcing) * p, workers=workers) for f in autonomous_drift)
        return reduce(np.ndarray.__iadd__, map(np.ndarray.__imul__, terms, derivatives))

    u = scipy.fft.rfftn(compute_outer_product(compute_initial_density(x), dim))
    for t in h * np.arange(grid.steps):
        k1 = half_step_decay * compute_increment(u, t)
        u *= half_step_decay
        k2 = compute_increment(u + k1, t + h / 2)
        k3 = compute_increment(u + k2, t + h / 2)
        k4 = compute_increment(half_step_decay * (u + 2 * k3), t + h)
        u = half_step_decay * (u + (k1 + 2 * (k2 + k3)) / 3) + k4 / 3
    return scipy.fft.irfftn(u, shape)


def compute_reference(problem: Problem) -> Any:
    """On the nodes of the problem's grid, which are among those of a finer and wider one."""
    grid, refinement, margin = problem.grid, 3, problem.grid.cells // 10
    cells = grid.cells + 2 * margin
    fine = Grid(grid.half_width * cells / grid.cells, refinement * cells, 5 * grid.steps)
    density_1d = solve(problem, fine, 1, 1)[refinement // 2 :: refinement][margin:-margin]
    return compute_outer_product(density_1d, problem.dim)


def check_agreement(problem: Problem, results: h5py.File, peer_output: Any) -> None:
    exact = compute_reference(shorten_problem(problem))
    require_close("our error", np.abs(results["well/density"][-1] - exact).max(), 0, MAX_ERROR)
    require_close("the peer's error", np.abs(peer_output - exact).max(), 0, MAX_ERROR)


def create_finite_difference_peer(problem: Problem) -> Peer:
    """Explicit steps of the largest stable size, compiled once."""
    steps, half_width = 5000, problem.grid.half_width
    grid = pde.CartesianGrid([(-half_width, half_width)], FINITE_DIFFERENCE_CELL_COUNT)
    h = grid.discretization[0] ** 2 / problem.diffusion**2
    flux = f"(x - x**3 + {problem.forcing}*sin(t))*p"
    equation = pde.PDE({"p": f"{problem.diffusion**2 / 2}*laplace(p) - d_dx({flux})"})
    p = pde.ScalarField(grid, compute_initial_density(grid.axes_coords[0]))
    stepper = pde.solvers.EulerSolver(equation, adaptive=False).make_stepper(p, h)
    return Peer("py-pde", steps * h / problem.t_max, lambda: stepper(p.copy(), 0, steps * h))


def create_peers(problem: Problem) -> list[Peer]:
    shortened = shorten_problem(problem)
    run = partial(solve, shortened, shortened.grid, shortened.dim)
    work = shortened.t_max / problem.t_max
    if problem.dim == 1:
        return [Peer("SciPy", work, partial(run, 1)), create_finite_difference_peer(problem)]
    return [Peer("SciPy", work, partial(run, workers)) for workers in {1, THREADS}]


def create_case(name: str, problem: Problem, headline: bool = True) -> Case:
    forcing_term = f" + {problem.forcing}*sin(t)" if problem.forcing else ""
    experiment = {
        "data": {"type": "gaussian", "mean": [MEAN] * problem.dim, "std": STD},
        "process": {
            "type": "formula",
            "drift": [f"x{i} - x{i}^3{forcing_term}" for i in range(1, problem.dim + 1)],
            "diffusion": problem.diffusion,
            "t_max": problem.t_max,
        },
        "stages": {
            "well": {
                "do": "density",
                "direction": "forward",
                "box": [-problem.grid.half_width, problem.grid.half_width],
                "cells": problem.grid.cells,
                "tolerance": problem.tolerance,
                "record": {"times": [problem.t_max]},
            }
        },
    }
    check = partial(check_agreement, problem)
    return Case(
        name, "solutions", 1, experiment, partial(create_peers, problem), check, headline=headline
    )


def create_forced_problem(dim: int, periods: float) -> Problem:
    grid = Grid(2.3, 60, round(560 * periods))
    return Problem(dim, 0.5, 0.3, 2 * np.pi * periods, 3e-7, grid)


def generate_cases() -> Iterator[Case]:
    for dim, periods in ((1, 500), (2, 10)):
        name = f"density, {dim}-D"
        yield create_case(name, create_forced_problem(dim, periods))
        yield create_case(
            f"{name}, a tenth the size", create_forced_problem(dim, periods / 10), headline=False
        )
        yield create_case(
            f"{name}, ten times the size", create_forced_problem(dim, periods * 10), headline=False
        )
    yield create_case("density, 3-D", Problem(3, 0.5, 0, 2, 2e-7, Grid(2.3, 50, 232)))
