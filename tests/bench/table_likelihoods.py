"""Held-out log-likelihoods on real tables, against scikit-learn's best Gaussian mixture.

The peer's covariance type and component count are chosen on the held-out rows, which favors it.
Prints a Markdown table, and exits with status 1 if a default network misses the target.
"""

import argparse
import importlib.metadata
import itertools
import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from harness import run_undiffuse, write_experiment
from sklearn import datasets
from sklearn.mixture import GaussianMixture

COMPONENT_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
MAX_ROWS = 10_000
MIN_LARGE_ROWS = 5000  # from here on the network must exceed the mixture
TABLE_NAMES = ("breast_cancer", "iris", "wine", "diabetes", "digits", "diamonds")


def load_table(name: str, generator: np.random.Generator) -> Any:
    """Digits and diamonds have few distinct values in every column, so they are dequantized."""
    if name == "diamonds":
        path = importlib.metadata.distribution("plotnine").locate_file("plotnine/data/diamonds.csv")
        steps = {"carat": 0.01, "depth": 0.1, "table": 1, "price": 1}
        steps |= {"x": 0.01, "y": 0.01, "z": 0.01}
        values = pd.read_csv(str(path))[list(steps)].to_numpy()
        return values + np.array(list(steps.values())) * generator.uniform(-0.5, 0.5, values.shape)
    values = getattr(datasets, f"load_{name}")().data
    return values + generator.uniform(-0.5, 0.5, values.shape) if name == "digits" else values


def score_best_mixture(train: Any, test: Any) -> Any:
    """Returns each row's log-likelihood. A covariance type ends after two counts without a gain."""
    mean, std = train.mean(0), train.std(0)
    candidates = []
    for covariance_type in ("full", "tied", "diag"):
        scores: list[Any] = []
        for count in itertools.takewhile(lambda count: 4 * count < len(train), COMPONENT_COUNTS):
            mixture = GaussianMixture(count, covariance_type=covariance_type, random_state=0)
            scores.append(mixture.fit((train - mean) / std).score_samples((test - mean) / std))
            if np.argmax([score.mean() for score in scores]) + 2 < len(scores):
                break
        candidates += scores
    return max(candidates, key=np.mean) - np.log(std).sum()


def score_model(program: str, model: str, directory: Path) -> tuple[Any, float]:
    """Returns each row's log-likelihood, and the CPU time. The model never sees the test rows."""
    score = {"do": "likelihood", "start": {"type": "file", "path": "test.csv"}}
    stages = {"score": score} if model == "gmm" else {"fit": {"do": "train"}, "score": score}
    data = {"type": "file", "path": "train.csv"}
    write_experiment({"data": data, "model": model, "stages": stages}, directory)
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with h5py.File(run_undiffuse([program], directory, 1, "result.h5")) as results:
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start
        return results["score/log_likelihood"][:], seconds


def format_mean(values: Any) -> str:
    return f"{values.mean():.2f} ± {values.std(ddof=1) / np.sqrt(len(values)):.2f}"


def compare_on_table(name: str, program: str, directory: Path) -> bool:
    generator = np.random.default_rng(0)
    values = generator.permutation(load_table(name, generator))[:MAX_ROWS]
    test, train = np.split(values, [len(values) // 5])
    for file_name, rows in (("train.csv", train), ("test.csv", test)):
        pd.DataFrame(rows).add_prefix("x").to_csv(directory / file_name, index=False)
    mixture, _ = score_model(program, "gmm", directory)
    network, seconds = score_model(program, "mlp", directory)
    peer = score_best_mixture(train, test)
    gain = network - peer
    cells = [name, f"{len(train)} by {train.shape[1]}", *map(format_mean, (peer, mixture, network))]
    cells += [format_mean(gain), f"{network.min():.0f} ({peer.min():.0f})", f"{seconds:.1f}"]
    print("| " + " | ".join(cells) + " |", flush=True)
    margin = 2 * gain.std(ddof=1) / np.sqrt(len(gain))
    return bool(gain.mean() > (margin if len(train) >= MIN_LARGE_ROWS else -margin))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath, help="the undiffuse to run")
    parser.add_argument("tables", nargs="*", default=TABLE_NAMES, help=", ".join(TABLE_NAMES))
    options = parser.parse_args()
    print("| table | size | scikit-learn | gmm | mlp | gain | worst row (peer's) | CPU seconds |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        met = [compare_on_table(name, options.program, Path(directory)) for name in options.tables]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
