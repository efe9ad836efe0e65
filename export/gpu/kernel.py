"""Bidirectional matching as one Triton kernel: a program per pair, whose product never leaves its registers."""

import triton
import triton.language as tl


@triton.jit
def bidirectional_maxima(
    queries: tl.tensor,  # Q x N x C, int8 or fp16
    gallery: tl.tensor,  # G x N x C
    maxima: tl.tensor,  # Q x G x 2 x N, fp32. The grid is G x Q.
    CELLS: tl.constexpr,
    CHANNELS: tl.constexpr,
    ROWS: tl.constexpr,  # of a tile: query cells,
    COLUMNS: tl.constexpr,  # gallery cells
    DEPTH: tl.constexpr,  # and channels
    COLUMN_TILES: tl.constexpr,  # rounded up to a power of two
    SUM: tl.constexpr,
    LOWEST: tl.constexpr,
) -> None:
    queries += tl.program_id(1) * CELLS * CHANNELS
    gallery += tl.program_id(0) * CELLS * CHANNELS
    maxima += (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * 2 * CELLS
    tiles = tl.arange(0, COLUMN_TILES)[:, None]
    column_best = tl.full((COLUMN_TILES, COLUMNS), LOWEST, SUM)
    for first_row in range(0, CELLS, ROWS):
        rows = first_row + tl.arange(0, ROWS)
        row_best = tl.full((ROWS, COLUMNS), LOWEST, SUM)  # reduced across threads once, after the loop
        for tile in range((CELLS + COLUMNS - 1) // COLUMNS):
            columns = tile * COLUMNS + tl.arange(0, COLUMNS)
            products = tl.zeros((ROWS, COLUMNS), SUM)
            for first_channel in range(0, CHANNELS, DEPTH):
                channels = first_channel + tl.arange(0, DEPTH)[None, :]
                # A ragged tile repeats the last cell, which changes no maximum. Zeros would beat negative scores.
                left = tl.load(
                    queries + tl.minimum(rows, CELLS - 1)[:, None] * CHANNELS + channels, channels < CHANNELS, 0
                )
                right = tl.load(
                    gallery + tl.minimum(columns, CELLS - 1)[:, None] * CHANNELS + channels, channels < CHANNELS, 0
                )
                products = tl.dot(left, tl.trans(right), products, out_dtype=SUM)
            row_best = tl.maximum(row_best, products)
            column_best = tl.where(tiles == tile, tl.maximum(column_best, tl.max(products, 0)[None, :]), column_best)
        tl.store(maxima + rows, tl.max(row_best, 1).to(tl.float32), rows < CELLS)
    cells = tiles * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(maxima + CELLS + cells, column_best.to(tl.float32), cells < CELLS)


def constants(cells: int, channels: int, precision: str) -> dict[str, object]:
    """Tiles of 64 rows, the fewest for Hopper's matrix instruction."""
    integer = precision == "int8"
    return {
        "CELLS": cells,
        "CHANNELS": channels,
        "ROWS": 64,
        "COLUMNS": 32,
        "DEPTH": min(128, max(32, triton.next_power_of_2(channels))),
        "COLUMN_TILES": triton.next_power_of_2(triton.cdiv(cells, 32)),
        "SUM": tl.int32 if integer else tl.float32,
        "LOWEST": -(2**31) if integer else float("-inf"),
    }
