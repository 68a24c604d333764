"""Supplies a peer's network with weights: undiffuse's stored tensors, or random values."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

Shapes = Sequence[tuple[int, ...]]
# Returns the arrays of the next layer, given their shapes.
WeightSource = Callable[[Shapes], list[Any]]


def iterate_layers(group: Any) -> Iterator[list[Any]]:
    """Yields each layer's tensors. A `weights` group lists them in graph order."""
    for _, names in groupby(group, lambda name: name.rpartition(".")[0]):
        tensors = {name.rpartition(".")[2]: group[name][:] for name in names}
        if "weight" in tensors and tensors["weight"].ndim == 1:
            tensors["weight"] -= 1  # the peers parameterize a normalization by gain - 1
        yield [tensor.astype(np.float32) for tensor in tensors.values()]


def create_stored_source(group: Any) -> WeightSource:
    """A layer that is requested as one array has its tensors concatenated along the last axis."""
    layers = iterate_layers(group)

    def read_layer(shapes: Shapes) -> list[Any]:
        tensors = next(layers)
        if len(shapes) == 1:
            tensors = [np.concatenate([t.reshape(*shapes[0][:-1], -1) for t in tensors], -1)]
        return [tensor.reshape(shape) for tensor, shape in zip(tensors, shapes, strict=True)]

    return read_layer


def create_random_source(std: float) -> WeightSource:
    generator = np.random.default_rng(0)
    return lambda shapes: [generator.normal(0, std, shape).astype(np.float32) for shape in shapes]


class WeightReader:
    """Converts the arrays that a network requests, and records them in `layers`."""

    def __init__(self, source: WeightSource, convert: Callable[[Any], Any]) -> None:
        self.source, self.convert = source, convert
        self.layers: list[list[Any]] = []

    def __call__(self, *shapes: tuple[int, ...]) -> Sequence[Any]:
        self.layers.append([self.convert(array) for array in self.source(shapes)])
        return self.layers[-1]
