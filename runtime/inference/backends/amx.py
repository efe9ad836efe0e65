"""Lets an INT8 graph use the matrix units of newer Xeons, which double its convolutions' speed.

ONNX Runtime has one routine for weights whose zero point is 0, which is the quickest on other CPUs, and one for the
rest, which alone uses AMX. So a graph adds one number, stored as 0, to its large kernels and to their zero points.
Raising it to 1 changes the routine, and no result.
"""

from pathlib import Path

WEIGHT_SHIFT = "qareid/weight_shift"
SHIFT_IN_FILE = WEIGHT_SHIFT.encode() + b"J\x01"  # as protobuf writes it: the name, then one byte of raw data
CPU_INFO = Path("/proc/cpuinfo")
HAS_AMX = CPU_INFO.exists() and "amx_int8" in CPU_INFO.read_text()


def with_shifted_weights(graph: bytes) -> bytes:
    return graph.replace(SHIFT_IN_FILE + b"\x00", SHIFT_IN_FILE + b"\x01")
