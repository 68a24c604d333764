"""The two image networks of undiffuse, written once over the operations of PyTorch or of JAX.

A network requests its arrays from a `Weights` in the order in which undiffuse stores them.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

TIME_FEATURES, BUMPS = 16, 10

Weights = Callable[..., Sequence[Any]]


class Operations(Protocol):
    """Images have the shape [batch][channel][row][column], in whichever layout is fastest."""

    xp: Any

    def convolve(self, x: Any, filters: Any, bias: Any) -> Any: ...
    def normalize(self, x: Any, groups: int) -> Any: ...
    def pool(self, x: Any) -> Any: ...
    def upsample(self, x: Any) -> Any: ...
    def silu(self, x: Any) -> Any: ...
    def leaky_relu(self, x: Any) -> Any: ...


def replay_weights(layers: Sequence[Sequence[Any]]) -> Weights:
    remaining = iter(layers)
    return lambda *_: next(remaining)


class Layers:
    def __init__(self, ops: Operations, weights: Weights) -> None:
        self.ops, self.weights = ops, weights

    def dense(self, x: Any, rows: int) -> Any:
        matrix, bias = self.weights((rows, x.shape[1]), (rows,))
        return x @ matrix.T + bias

    def convolve(self, x: Any, channels: int, side: int = 3) -> Any:
        return self.ops.convolve(x, *self.weights((channels, x.shape[1], side, side), (channels,)))

    def activate(self, x: Any, embedding: Any = None) -> Any:
        channels = x.shape[1]
        modulation = 0 if embedding is None else self.dense(embedding, 2 * channels)
        scale_and_shift = (self.weights((2 * channels,))[0] + modulation).reshape(
            -1, 2 * channels, 1, 1
        )
        groups = max(g for g in range(1, 33) if channels % g == 0 and 4 * g <= max(channels, 4))
        normalized = self.ops.normalize(x, groups)
        return self.ops.silu(
            normalized * (1 + scale_and_shift[:, :channels]) + scale_and_shift[:, channels:]
        )


def apply_unet(
    net: Layers, u: Any, normalized_time: Any, channels: Sequence[int], blocks: int
) -> Any:
    ops, xp = net.ops, net.ops.xp
    angle = np.pi / 2 * xp.arange(1, TIME_FEATURES // 2 + 1) * normalized_time[:, None]
    embedding = xp.stack([xp.sin(angle), xp.cos(angle)], 2).reshape(-1, TIME_FEATURES)
    for _ in range(2):
        embedding = ops.silu(net.dense(embedding, 4 * channels[0]))

    def apply_blocks(x: Any) -> Any:
        for _ in range(blocks):
            inner = net.convolve(net.activate(x), x.shape[1])
            x = x + net.convolve(net.activate(inner, embedding), x.shape[1])
        return x

    def project_channels(x: Any, count: int) -> Any:
        return x if x.shape[1] == count else net.convolve(x, count, 1)

    def apply_scales(x: Any, widths: Sequence[int]) -> Any:
        x = apply_blocks(project_channels(x, widths[0]))
        if len(widths) > 1:
            x = x + ops.upsample(project_channels(apply_scales(ops.pool(x), widths[1:]), widths[0]))
        return apply_blocks(x)

    features = apply_scales(net.convolve(u, channels[0]), channels)
    return net.convolve(net.activate(features, embedding), u.shape[1])


def apply_multiscale(net: Layers, u: Any, normalized_time: Any) -> Any:
    """Uses the default sizes, which are those of the 2015 paper's code."""
    ops, xp = net.ops, net.ops.xp

    def convolve_scales(x: Any, scales: int) -> Any:
        fine = net.convolve(x, 20)
        return (
            fine if scales == 1 else fine + ops.upsample(convolve_scales(ops.pool(x), scales - 1))
        )

    local, hidden = u, u.reshape(len(u), -1)
    for _ in range(4):
        local = ops.leaky_relu(convolve_scales(local, 3))
    for rows in (500, 500, 500, 2 * u.shape[2] * u.shape[3]):
        hidden = ops.leaky_relu(net.dense(hidden, rows))
    features = xp.concatenate([local, hidden.reshape(len(u), 2, *u.shape[2:])], 1)
    coefficients = net.convolve(ops.leaky_relu(net.convolve(features, 20, 1)), BUMPS, 1)
    heights = xp.exp(-0.5 * (normalized_time[:, None] * (BUMPS - 1) - xp.arange(BUMPS)) ** 2)
    bump_weights = heights / heights.sum(1)[:, None]
    return (coefficients * bump_weights[:, :, None, None]).sum(1)[:, None]
