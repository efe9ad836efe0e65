"""Compiles the kernel ahead of time, into PTX that TensorRT can launch. Needs no GPU."""

import re
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from qareid.export.gpu import kernel
from qareid.runtime.errors import QaReidError

ARCHITECTURE = 80  # its PTX runs on every later card, and on an H200 it is quicker than Hopper's own
POINTERS = 3  # queries, gallery, maxima: TensorRT passes the inputs, then the outputs
SHARED_MEMORY_LIMIT = 48 * 1024  # more needs an opt-in, which a plugin cannot make
WARPS = 4


def compile_ptx(cells: int, channels: int, precision: str) -> tuple[str, dict[str, Any]]:
    """The PTX, and its launch figures."""
    constants = kernel.constants(cells, channels, precision)
    cell_type = "*i8" if precision == "int8" else "*fp16"
    signature = {"queries": cell_type, "gallery": cell_type, "maxima": "*fp32"} | dict.fromkeys(constants, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(POINTERS)}  # without this there is no cp.async
    source = ASTSource(kernel.bidirectional_maxima, signature, constants, aligned)
    for stages in (2, 1):
        options = {"num_warps": WARPS, "num_stages": stages, "ptx_version": 80, "enable_fp_fusion": False}
        compiled = triton.compile(source, GPUTarget("cuda", ARCHITECTURE, 32), options)
        if compiled.metadata.shared <= SHARED_MEMORY_LIMIT:
            launch = {
                "sm": ARCHITECTURE,
                "name": compiled.metadata.name,
                "threads": 32 * WARPS,
                "shared": compiled.metadata.shared,
            }
            return without_hidden_parameters(without_debug_lines(compiled.asm["ptx"])), launch
    raise QaReidError(f"the plugin needs too much shared memory for {channels} channels")


def without_debug_lines(ptx: str) -> str:
    """They hold the builder's paths."""
    code = re.split(r"^\s*\.(?:file|section)\s", ptx, maxsplit=1, flags=re.MULTILINE)[0]
    return re.sub(r"^\s*\.loc\s.*\n|\s*//.*|, debug\b", "", code, flags=re.MULTILINE) + "\n"


def without_hidden_parameters(ptx: str) -> str:
    """Triton appends scratch pointers that TensorRT does not pass."""
    entry = re.search(r"\.entry \w+\(([^)]*)\)", ptx)
    assert entry
    parameters = entry[1].split(",")
    for hidden in parameters[POINTERS:]:
        if ptx.count(name := hidden.split()[-1]) > 1:
            raise QaReidError(f"this version of Triton uses {name}, a scratch buffer that TensorRT cannot supply")
    return ptx.replace(entry[1], ",".join(parameters[:POINTERS]) + "\n")
