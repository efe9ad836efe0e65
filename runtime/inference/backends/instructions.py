"""The x86 instructions that multiply uint8 by int8, as LLVM code for the fused matching kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from llvmlite import binding, ir

I8, I16, I32 = (ir.IntType(bits) for bits in (8, 16, 32))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, signature, name), arguments)


def vnni_dot(builder: ir.IRBuilder, sums: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, unsigned, signed)


def avx2_dot(builder: ir.IRBuilder, sums: ir.Value, unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    """Each lane holds two 16-bit sums. They may wrap on the way: the limit on a cell's length makes them end right."""
    octets, halves = ir.VectorType(I8, 32), ir.VectorType(I16, 16)
    operands = (builder.bitcast(operand, octets) for operand in (unsigned, signed))
    products = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, *operands)
    return builder.bitcast(builder.add(builder.bitcast(sums, halves), products), sums.type)


def add_halves(builder: ir.IRBuilder, sums: ir.Value) -> ir.Value:
    halves = ir.VectorType(I16, 16)
    return call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, builder.bitcast(sums, halves), halves([1] * 16))


@dataclass(frozen=True)
class InstructionSet:
    feature: str  # LLVM's name for it
    lanes: int  # 32-bit lanes in a register, one per query cell
    tiles: tuple[tuple[int, int], ...]  # registers of query cells by gallery cells, which fit without spilling
    dot: Callable[..., ir.Value]  # adds four products to each lane
    sum_type: type = np.int32
    finish: Callable[..., ir.Value] = lambda builder, sums: sums


# The quickest comes first.
INSTRUCTION_SETS = {
    "avx512-vnni": InstructionSet("avx512vnni", 16, ((6, 4), (4, 5), (3, 8), (3, 5), (5, 4)), vnni_dot),
    "avx-vnni": InstructionSet("avxvnni", 8, ((3, 4),), vnni_dot),
    "avx2": InstructionSet("avx2", 8, ((3, 3), (7, 1)), avx2_dot, np.int16, add_halves),
}


def supported_instruction_sets() -> list[str]:
    if not binding.get_process_triple().startswith("x86_64"):
        return []
    features = binding.get_host_cpu_features()
    return [name for name, instructions in INSTRUCTION_SETS.items() if features.get(instructions.feature)]
