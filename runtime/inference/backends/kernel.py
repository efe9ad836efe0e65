"""The fused INT8 matching kernel for x86: products and both maxima in registers, so that no product is stored."""

from collections.abc import Callable
from functools import cache, partial
from operator import xor
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from qareid.runtime.inference.backends.instructions import I8, I32, INSTRUCTION_SETS, call
from qareid.runtime.inference.signatures import FIELDS

LINE = 64  # bytes
TAIL = 2  # cells, as in 3 x 16 + 2
LOWEST = np.iinfo(np.int32).min
TO_UNSIGNED = np.uint32(0x80808080).astype(np.int32)  # XOR with it adds 128 to each of four int8
PANELS = types.int32[:, :, :, ::1]
RECORDS, FIELD = types.Array(types.int32, 2, "C", True), types.int32[:, ::1]
SPAN = types.UniTuple(types.intp, 2)
KERNEL_TYPE = types.none(PANELS, PANELS, RECORDS, SPAN, types.float32[:, :, :, ::1], types.UniTuple(FIELD, 3))
literal_intrinsic: Any = intrinsic(prefer_literal=True)  # callers leave out the first argument


def at(builder: ir.IRBuilder, address: ir.Value, kind: ir.Type, index: ir.Value | int) -> ir.Value:
    offset = address.type(index) if isinstance(index, int) else index
    return builder.gep(builder.inttoptr(address, kind.as_pointer()), [offset])


def larger(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return call(builder, f"llvm.smax.v{first.type.count}i32", first.type, first, second)


@literal_intrinsic
def match_tile(
    typing: Any,
    name: Any,
    width: Any,
    height: Any,
    spread: Any,
    quads: Any,
    panel: Any,
    rows: Any,
    panel_best: Any,
    row_best: Any,
) -> Any:
    """Multiplies a panel of query cells by a tile's gallery cells, and raises the maxima of both. Takes addresses.

    Each query cell is spread over `spread` lanes, which take its quads in turn.
    """
    instructions, columns, step = INSTRUCTION_SETS[name.literal_value], width.literal_value, spread.literal_value
    vector = ir.VectorType(I32, instructions.lanes)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        quads, panel, rows, panel_best, row_best = arguments[4:]

        def load(address: ir.Value, index: ir.Value | int) -> ir.Value:
            return builder.load(at(builder, address, vector, index), align=4)

        def raise_to(address: ir.Value, index: int, values: list[ir.Value]) -> None:
            best = load(address, index)
            for value in values:
                best = larger(builder, best, value)
            builder.store(best, at(builder, address, vector, index), align=4)

        def shuffle(values: ir.Value, place: Callable[[int], int]) -> ir.Value:
            return builder.shuffle_vector(values, values, vector([place(lane) for lane in range(vector.count)]))

        def add_spread(total: ir.Value) -> ir.Value:
            for bit in range(step.bit_length() - 1):
                total = builder.add(total, shuffle(total, partial(xor, 1 << bit)))
            return total

        steps = builder.udiv(quads, quads.type(step))
        sums = [
            [cgutils.alloca_once_value(builder, load(panel, x)) for x in range(columns)]
            for _ in range(height.literal_value)
        ]
        with cgutils.for_range(builder, steps) as loop:
            first = builder.mul(loop.index, quads.type(columns))
            query = [load(panel, builder.add(first, quads.type(columns + x))) for x in range(columns)]
            for y, row in enumerate(sums):
                index = builder.add(builder.mul(steps, quads.type(y)), loop.index)
                some = builder.load(at(builder, rows, ir.VectorType(I32, step), index), align=4)
                repeated = shuffle(some, lambda lane: lane % step)
                for total, cells in zip(row, query, strict=True):
                    builder.store(instructions.dot(builder, builder.load(total), repeated, cells), total)
        products = [[add_spread(instructions.finish(builder, builder.load(total))) for total in row] for row in sums]
        for y, row in enumerate(products):
            raise_to(row_best, y, row)
        for x in range(columns):
            raise_to(panel_best, x, [row[x] for row in products])

    return types.none(name, width, height, spread, *[types.intp] * 5), generate


@literal_intrinsic
def best_lanes(typing: Any, lanes: Any, source: Any, target: Any) -> Any:
    """The maximum of each of `lanes` vectors, as one vector. Pairs of them share each shuffle."""
    vector = ir.VectorType(I32, lanes.literal_value)
    evens, odds = (vector(list(range(first, 2 * vector.count, 2))) for first in (0, 1))

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        rows = [builder.load(at(builder, arguments[1], vector, index), align=4) for index in range(vector.count)]
        while len(rows) > 1:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [
                larger(builder, builder.shuffle_vector(a, b, evens), builder.shuffle_vector(a, b, odds))
                for a, b in pairs
            ]
        builder.store(rows[0], at(builder, arguments[2], vector, 0), align=4)

    return types.none(lanes, types.intp, types.intp), generate


@literal_intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> None:
        read, keep, data = I32(0), I32(3), I32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), at(builder, arguments[0], I8, 0), read, keep, data)

    return types.none(types.intp), generate


@register_jitable
def aligned(count: int) -> np.ndarray:
    """Empty int32 values that begin on a cache line, so that no vector of them spans two."""
    spare = np.empty(count + LINE // 4, np.int32)
    return spare[-np.intp(spare.ctypes.data) % LINE // 4 :][:count]


@register_jitable
def address(values: np.ndarray, index: int) -> int:
    return values.ctypes.data + 4 * index


@cache
def compile_kernel(
    name: str, width: int, height: int, cells: int, quads: int, tail: int, spread: int
) -> Callable[..., None]:
    """The loops for one shape. A quad is four int8 channels in an int32."""
    lanes = INSTRUCTION_SETS[name].lanes
    rows, panels = cells + -cells % height, -(-(cells - tail) // (width * lanes))
    tail_start = panels * width * lanes

    @numba.njit(KERNEL_TYPE, nogil=True, cache=True)
    def kernel(
        queries: np.ndarray, tails: np.ndarray, gallery: np.ndarray, span: tuple, maxima: np.ndarray, fields: tuple
    ) -> None:
        record = gallery.shape[1]
        unsigned, query_best = aligned(rows * quads), aligned(tail_start + lanes)
        row_best = aligned((rows + -rows % lanes) * lanes)
        for column in range(len(gallery)):  # iterating would lose the rows' layout, and copy them by gathers
            image = gallery[column][span[0] : span[1]]
            for index in range(cells * quads):
                unsigned[index] = image[index] ^ TO_UNSIGNED
            for index in range(cells * quads, rows * quads):  # a repeated cell changes no maximum
                unsigned[index] = unsigned[index - quads]
            for quad in range(cells * quads, len(image), LINE // 4):
                prefetch(address(image, record + quad))
            for query in range(len(queries)):
                for index in range(tail_start + lanes):
                    query_best[index] = LOWEST
                for index in range(rows * lanes):
                    row_best[index] = LOWEST
                for panel in range(panels):
                    packed, best = queries[query, panel].ctypes.data, address(query_best, panel * width * lanes)
                    for row in range(0, rows, height):
                        tile, tile_best = address(unsigned, row * quads), address(row_best, row * lanes)
                        if query == panel == 0:  # the same cells of the next image arrive while these multiply
                            for quad in range(row * quads, (row + height) * quads, LINE // 4):
                                prefetch(address(image, record + quad))
                        match_tile(name, width, height, 1, quads, packed, tile, best, tile_best)
                        if tail and panel == 0:
                            last, last_best = tails[query].ctypes.data, address(query_best, tail_start)
                            match_tile(name, 1, height, spread, quads, last, tile, last_best, tile_best)
                for cell in range(tail):
                    query_best[cells - tail + cell] = query_best[tail_start + cell * spread]
                for row in range(0, cells, lanes):
                    best_lanes(lanes, address(row_best, row * lanes), address(row_best, row))
                for cell in range(cells):
                    maxima[query, column, 0, cell], maxima[query, column, 1, cell] = query_best[cell], row_best[cell]
            start = np.uintp(cells * quads)  # unsigned indices need no check for negative ones
            for field in fields:  # the head wants them contiguous, and the record is in cache now
                for index in range(np.uintp(field.shape[1])):
                    field[column, index] = image[start + index]
                start += np.uintp(field.shape[1])
        unsigned[0] = query_best[0] = row_best[0] = 0  # numba frees an array after its last use by name

    return kernel


class FusedKernel:
    """Each lane holds a query cell. Two left-over cells would waste most of a register, so they spread over it."""

    def __init__(self, name: str, cells: int, channels: int) -> None:
        self.instructions, quads = INSTRUCTION_SETS[name], channels // 4
        lanes = self.instructions.lanes
        has_tail = cells > lanes and cells % lanes == TAIL and quads % (lanes // TAIL) == 0
        tail, spread = (TAIL, lanes // TAIL) if has_tail else (0, 1)
        body = cells - tail
        width, height = min(self.instructions.tiles, key=lambda tile: (-body % (tile[0] * lanes), -cells % tile[1]))
        places = np.arange(cells * quads).reshape(cells, quads)
        self.places = (  # of each lane's quads in a query, for the panels and for the tail
            np.pad(places[:body], [(0, -body % (width * lanes)), (0, 0)], "edge").reshape(-1, width * lanes, quads),
            places[-TAIL:].reshape(TAIL, -1, spread).transpose(0, 2, 1).reshape(1, TAIL * spread, -1),
        )
        self.kernel = compile_kernel(name, width, height, cells, quads, tail, spread)

    def pack(self, queries: np.ndarray) -> list[np.ndarray]:
        quads = np.ascontiguousarray(queries).reshape(len(queries), -1).view(np.int32)
        return [self.as_panels(np.take(quads, places, 1).view(np.int8)) for places in self.places]

    def as_panels(self, panels: np.ndarray) -> np.ndarray:
        """Q x panels x (1 + quads) x lanes. A panel's first row starts its sums, to cancel the gallery's added 128."""
        sum_type = np.dtype(self.instructions.sum_type)
        by_sum = panels.reshape(*panels.shape[:3], -1, 4 // sum_type.itemsize, sum_type.itemsize)
        starts = (-128 * np.einsum("qpcdsb->qpcs", by_sum, dtype=np.int32)).astype(sum_type)
        parts = [each.view(np.int32).transpose(0, 1, 3, 2) for each in (starts, panels)]
        packed = aligned(sum(each.size for each in parts)).reshape(*panels.shape[:2], -1, panels.shape[2])
        return np.concatenate(parts, 2, out=packed)

    def head_inputs(self, packed: list[np.ndarray], gallery: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        """One half's `maxima`, as `bidirectional_maxima`, and its other fields. Reads `gallery`'s records in place."""
        cells, *names = (prefix + name for name in FIELDS)
        maxima = np.empty((len(packed[0]), len(gallery), 2, gallery[cells].shape[1]), np.float32)
        fields = {f"gallery_{name}": np.empty(gallery[name].shape, np.float32) for name in names}
        records, *others = (
            each.view(np.int32).reshape(len(gallery), -1) for each in (np.ascontiguousarray(gallery), *fields.values())
        )
        layout: Any = gallery.dtype.fields
        start, end = layout[cells][1], layout[names[-1]][1] + layout[names[-1]][0].itemsize
        self.kernel(*packed, records, (start // 4, end // 4), maxima, tuple(others))
        return {f"{prefix}maxima": maxima, **fields}
