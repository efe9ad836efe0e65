"""Winograd's F(5x5, 3x3) for training on a CPU: 49 products for 25 outputs, where a plain convolution takes 225.

Maps are cut into overlapping windows. In the right basis, a window's convolution is one product per position,
so a layer becomes 49 matrix products over its channels.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

TILE, WINDOW = 5, 7
POINTS = (0, 1, -1, 0.5, -0.5, 2)  # and infinity
FEWEST_CHANNELS = 64  # with fewer, the change of basis costs more than it saves


def evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


INPUT_BASIS = np.linalg.inv(evaluation(WINDOW)).T.astype(np.float32, order="C")
OUTPUT_BASIS = np.pad(evaluation(TILE), ((0, 0), (1, 1))).astype(np.float32)  # a tile is the middle of its window
KERNEL_BASIS = torch.tensor(np.kron(evaluation(3), evaluation(3)), dtype=torch.float32)


@numba.njit(fastmath=True, inline="always")
def combine(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """`weights @ rows`, written out so that the weights stay in registers."""
    a, b, c, d, e, f, g = weights
    for i in range(len(out)):
        left = a * rows[0, i] + b * rows[1, i] + c * rows[2, i] + d * rows[3, i]
        out[i] = left + e * rows[4, i] + f * rows[5, i] + g * rows[6, i]


@numba.njit(fastmath=True, cache=True)
def change_basis(window: np.ndarray, basis: np.ndarray, scratch: np.ndarray) -> None:
    """Down the columns, then along the rows, in place."""
    for row in range(WINDOW):
        combine(basis[row], window.reshape(WINDOW, -1), scratch[row].reshape(-1))
    for row in range(WINDOW):
        for column in range(WINDOW):
            combine(basis[column], scratch[row], window[row, column])


@numba.njit(inline="always")
def transfer(source: np.ndarray, target: np.ndarray, add: bool = False) -> None:
    """Several times quicker than numba's slice assignment."""
    for i in range(len(source)):
        target[i] = target[i] + source[i] if add else source[i]


@numba.njit(parallel=True, cache=True)
def spread(maps: np.ndarray, basis: np.ndarray, tiles: np.ndarray) -> None:
    """From B x H x W x C maps to 7 x 7 x B x rows x columns x C tiles."""
    images, height, width, channels = maps.shape
    for image in numba.prange(images):
        window = np.empty((WINDOW, WINDOW, channels), np.float32)
        scratch, padding = np.empty_like(window), np.zeros(channels, np.float32)
        for row, column in np.ndindex(tiles.shape[3:5]):
            for i, j in np.ndindex(WINDOW, WINDOW):
                y, x = row * TILE + i - 1, column * TILE + j - 1
                transfer(maps[image, y, x] if 0 <= y < height and 0 <= x < width else padding, window[i, j])
            change_basis(window, basis, scratch)
            for i, j in np.ndindex(WINDOW, WINDOW):
                transfer(window[i, j], tiles[i, j, image, row, column])


@numba.njit(parallel=True, cache=True)
def collect(tiles: np.ndarray, transposed_basis: np.ndarray, maps: np.ndarray) -> None:
    """The transpose of `spread`."""
    images, height, width, channels = maps.shape
    for image in numba.prange(images):
        window = np.empty((WINDOW, WINDOW, channels), np.float32)
        scratch = np.empty_like(window)
        maps[image].reshape(-1)[:] = 0
        for row, column in np.ndindex(tiles.shape[3:5]):
            for i, j in np.ndindex(WINDOW, WINDOW):
                transfer(tiles[i, j, image, row, column], window[i, j])
            change_basis(window, transposed_basis, scratch)
            for i, j in np.ndindex(WINDOW, WINDOW):
                y, x = row * TILE + i - 1, column * TILE + j - 1
                if 0 <= y < height and 0 <= x < width:
                    transfer(window[i, j], maps[image, y, x], True)


class Spread(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, basis: np.ndarray) -> Tensor:
        images, height, width, channels = maps.shape
        context.basis, context.size = basis, (height, width)
        tiles = maps.new_empty(WINDOW, WINDOW, images, -(-height // TILE), -(-width // TILE), channels)
        spread(maps.contiguous().numpy(force=True), basis, tiles.numpy())
        return tiles

    @staticmethod
    def backward(context: Any, tiles: Tensor) -> tuple[Tensor, None]:
        return Collect.apply(tiles, context.basis, context.size), None


class Collect(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tiles: Tensor, basis: np.ndarray, size: tuple[int, int]) -> Tensor:
        context.basis = basis
        maps = tiles.new_empty(tiles.shape[2], *size, tiles.shape[-1])
        collect(tiles.contiguous().numpy(force=True), basis.T.copy(), maps.numpy())
        return maps

    @staticmethod
    def backward(context: Any, maps: Tensor) -> tuple[Tensor, None, None]:
        return Spread.apply(maps, context.basis), None, None


def convolve(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    if not layer.training:
        return nn.Conv2d.forward(layer, maps)
    tiles = Spread.apply(maps.permute(0, 2, 3, 1), INPUT_BASIS)
    kernels = KERNEL_BASIS @ layer.weight.permute(2, 3, 0, 1).reshape(9, -1)
    products = tiles.view(WINDOW**2, -1, layer.in_channels) @ kernels.view(WINDOW**2, *layer.weight.shape[:2]).mT
    return Collect.apply(products.view(*tiles.shape[:-1], -1), OUTPUT_BASIS, maps.shape[2:]).permute(0, 3, 1, 2)


def train_with_winograd(model: nn.Module) -> None:
    """Changes how the model's wide 3 x 3 convolutions are computed while it trains, and nothing else."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)  # numba resets the OpenMP pool that the two share
    for layer in model.modules():
        if type(layer) is nn.Conv2d and layer.bias is None and min(layer.weight.shape[:2]) >= FEWEST_CHANNELS:
            shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
            if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1):
                layer.forward = partial(convolve, layer)  # type: ignore[method-assign]
