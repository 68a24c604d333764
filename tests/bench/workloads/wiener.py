"""Setting up the `wiener` model, which is a covariance and its eigenvectors, against NumPy."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from harness import Case, Peer, require_close

IMAGE_COUNT, SIDE = 5000, 32


def generate_cases() -> list[Case]:
    generator = np.random.default_rng(1)
    images = generator.integers(0, 256, (IMAGE_COUNT, SIDE, SIDE), dtype=np.uint8)

    def write_images(directory: Path) -> None:
        np.save(directory / "images.npy", images)

    def diagonalize_covariance() -> Any:
        pixels = images.reshape(IMAGE_COUNT, -1).astype(np.float64)
        return np.linalg.eigh(np.cov(pixels, rowvar=False, bias=True))[0]

    def check_agreement(results: h5py.File, eigenvalues: Any) -> None:
        # The mean of 1,024 variances of 64 samples each has a relative error of 0.6%.
        ours = results["sample/variance"][-1].mean()
        require_close("mean variance", ours, eigenvalues.mean(), 0.04 * eigenvalues.mean())

    stage = {"do": "simulate", "integrator": "exact", "steps": 1, "particles": 64}
    return [
        Case(
            name="wiener, 1,024 pixels",
            unit="images",
            work=IMAGE_COUNT,
            experiment={
                "data": {"type": "file", "path": "images.npy"},
                "model": "wiener",
                "stages": {"sample": stage},
            },
            create_peers=lambda: [Peer("NumPy", IMAGE_COUNT, diagonalize_covariance)],
            check_agreement=check_agreement,
            target=1,
            prepare=write_images,
        )
    ]
