"""The process and the data that several workloads share, for undiffuse and for the peers."""

from typing import Any

import numpy as np

BETA_MIN, BETA_MAX = 0.1, 20.0
VP = {"type": "vp", "beta_min": BETA_MIN, "beta_max": BETA_MAX}
RING_STD = 0.2


def beta(t: Any) -> Any:
    return BETA_MIN + (BETA_MAX - BETA_MIN) * t


def log_alpha(t: Any) -> Any:
    return -0.5 * t * (BETA_MIN + 0.5 * (BETA_MAX - BETA_MIN) * t)


def compute_ring_means(dim: int = 2, components: int = 8) -> Any:
    """[component][dim]: a circle of radius 2, with its harmonics in any further dimensions."""
    angle = 2 * np.pi * np.arange(components) / components
    harmonics = [(np.cos, np.sin)[i % 2]((i // 2 + 1) * angle) for i in range(dim)]
    return 2 * np.stack(harmonics, axis=1)


def make_ring_data(dim: int = 2, components: int = 8) -> dict[str, Any]:
    return {
        "type": "mixture",
        "means": compute_ring_means(dim, components).tolist(),
        "std": RING_STD,
    }
