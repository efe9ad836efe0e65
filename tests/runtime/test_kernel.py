import os
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import ir

from qareid.runtime.inference.backends import instructions, kernel
from qareid.runtime.inference.backends.instructions import I8, I32, INSTRUCTION_SETS, supported_instruction_sets
from qareid.runtime.inference.backends.kernel import FusedKernel

from helpers import oracle_maxima, python, signatures_of

SHAPES = [(50, 64), (288, 128), (7, 4), (33, 260), (18, 96), (34, 20)]
on_x86 = pytest.mark.skipif(not supported_instruction_sets(), reason="the fused kernel is for x86")


def emulated_vnni(builder, sums, unsigned, signed):
    """VPDPBUSD as Intel's manual defines it, in portable LLVM."""
    lanes = sums.type.count
    octets, wide = ir.VectorType(I8, 4 * lanes), ir.VectorType(I32, 4 * lanes)
    products = builder.mul(
        builder.zext(builder.bitcast(unsigned, octets), wide), builder.sext(builder.bitcast(signed, octets), wide)
    )
    for first in range(4):
        sums = builder.add(
            sums, builder.shuffle_vector(products, products, sums.type(list(range(first, 4 * lanes, 4))))
        )
    return sums


@pytest.fixture(scope="module", params=INSTRUCTION_SETS)
def instruction_set(request):
    """Runs natively where the CPU can. Elsewhere the same tiles run with the one instruction emulated."""
    name = request.param
    if name not in supported_instruction_sets():
        if name == "avx2":
            pytest.skip("needs AVX2")
        INSTRUCTION_SETS[f"{name}, emulated"] = replace(INSTRUCTION_SETS[name], dot=emulated_vnni, feature="none")
        name = f"{name}, emulated"
    return name


def random_cells(seed, kind, shape):
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(5, *shape))
    return {
        "normal": cells,
        "opposed": np.abs(cells) * np.array([1, 1, -1, -1, -1])[:, None, None],  # every product is negative
        "extreme": np.sign(cells[:, :, :1]) * np.ones(shape[1]),  # the longest cells, all in line
        "spiky": np.sign(cells) * (np.arange(shape[1]) < 4),  # the largest values, side by side
        "blank": 0 * cells,
    }[kind]


@pytest.mark.parametrize("shape", SHAPES)
@given(seed=st.integers(0, 999), kind=st.sampled_from(["normal", "opposed", "extreme", "spiky", "blank"]))
def test_the_kernel_is_exact(instruction_set, shape, seed, kind):
    records = signatures_of(random_cells(seed, kind, shape)).records
    fused = FusedKernel(instruction_set, *shape)
    inputs = fused.head_inputs(fused.pack(records["cells"][:2]), records[1:])
    assert np.array_equal(inputs["maxima"], oracle_maxima(records["cells"][:2], records["cells"][1:]))
    assert np.array_equal(inputs["gallery_scale"], records["scale"][1:])


@given(st.integers(0, 999), st.sampled_from(["normal", "extreme", "spiky"]), st.sampled_from([4, 64, 128, 1024]))
def test_int8_cells_keep_their_limits_and_their_values(seed, kind, channels):
    cells = random_cells(seed, kind, (9, channels))
    records = signatures_of(cells).records
    assert np.abs(records["cells"]).max() <= 63 and (records["cells"].astype(int) ** 2).sum(2).max() < 2**15
    assert (np.abs(records["cells"] - cells / records["scale"][:, None, None]) <= 0.501).all()


@on_x86
@pytest.mark.parametrize(
    ("name", "cpu", "features", "register"),
    [
        ("avx512-vnni", "cascadelake", "+avx512f,+avx512vl,+avx512bw,+avx512vnni", "zmm"),
        ("avx-vnni", "alderlake", "+avx2,+avxvnni", "ymm"),
    ],
)
def test_vnni_kernels_compile_to_the_instruction(tmp_path, name, cpu, features, register):
    code = (
        f"from {kernel.__name__} import FusedKernel;"
        f"print(*FusedKernel('{name}', 288, 128).kernel.inspect_asm().values())"
    )
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = python(code, env=os.environ | target)
    assert len(re.findall(rf"vpdpbusd\s.*%{register}", assembly)) >= 12
    assert "vpmaddubsw" not in assembly


def test_other_cpus_have_no_kernel(monkeypatch):
    monkeypatch.setattr(instructions.binding, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    assert supported_instruction_sets() == []
