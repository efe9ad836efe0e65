"""The most INT8 products that the cores can make: the matching kernel's instructions, on registers alone."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types

from qareid.runtime.inference.backends.instructions import I32, INSTRUCTION_SETS
from qareid.runtime.inference.backends.kernel import literal_intrinsic

CHAINS = 12  # independent sums, which hide the instructions' latency


@literal_intrinsic
def multiply(typing: Any, name: Any, rounds: Any, seed: Any) -> Any:
    instructions = INSTRUCTION_SETS[name.literal_value]
    vector = ir.VectorType(I32, instructions.lanes)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: list[ir.Value]) -> ir.Value:
        factor, *starts = (builder.insert_element(vector(n + 1), arguments[2], I32(0)) for n in range(CHAINS + 1))
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range(builder, arguments[1]):
            for total in sums:  # each sum is its own operand, so that the compiler can skip nothing
                builder.store(instructions.dot(builder, builder.load(total), builder.load(total), factor), total)
        for total in sums:
            factor = builder.xor(factor, builder.load(total))
        return builder.extract_element(factor, I32(0))

    return types.int32(name, types.intp, types.int32), generate


def products_at_peak(name: str) -> Callable[[int], int]:
    """A function that makes so many products on one core, as quickly as it can."""
    per_round = CHAINS * 4 * INSTRUCTION_SETS[name].lanes
    return numba.njit("int32(intp)", nogil=True)(lambda count: multiply(name, count // per_round, count))
