import os
import re
import subprocess
from pathlib import Path

import onnx
import pytest

from helpers import python

triton = pytest.importorskip("triton")

# Triton chooses its interpreter as it loads, so this runs in a process of its own.
INTERPRET = """
import numpy as np, torch
from helpers import oracle_maxima, signatures_of
from qareid.export.gpu.kernel import bidirectional_maxima, constants

rng = np.random.default_rng(0)
for cells, channels in [(288, 128), (50, 64), (65, 20), (4, 4), (33, 260)]:
    for precision in ("int8", "fp16"):
        values = rng.normal(size=(5, cells, channels)) / channels**0.5
        values[0], values[2] = abs(values[0]), -abs(values[2])  # a pair whose products are all negative
        stored = signatures_of(values, precision).records["cells"].copy()
        maxima = torch.full((2, 3, 2, cells), torch.nan)
        sides = map(torch.from_numpy, (stored[:2], stored[2:]))
        bidirectional_maxima[(3, 2)](*sides, maxima, **constants(cells, channels, precision))
        expected = oracle_maxima(stored[:2], stored[2:])
        assert expected[0, 0].max() < 0
        np.testing.assert_allclose(maxima, expected, rtol=0, atol=0 if precision == "int8" else 1e-5)
        print(cells, channels, precision)
"""

# tensorrt-lean holds the real tensorrt.plugin and registry, but not the builder's types.
REGISTER = """
import sys, types, tensorrt_lean
for name in ("TensorFormat", "ITensor"):
    setattr(tensorrt_lean, name, type(name, (), {"LINEAR": 0}))
sys.modules["tensorrt"] = tensorrt_lean
import tensorrt_lean.plugin as trtp
sys.modules["tensorrt.plugin"] = trtp
from qareid.export.gpu.plugin import register_plugin

register_plugin("the PTX", {"name": "kernel", "threads": 128, "shared": 4096})
assert tensorrt_lean.get_plugin_registry().get_creator("bidirectional_maxima", "1", "qareid") is not None
plugin = trtp.op.qareid.bidirectional_maxima
queries, gallery = (trtp.TensorDesc(trtp.ShapeExprs(3, _is_dummy=True), tensorrt_lean.int32) for _ in range(2))
output = plugin.register_func(queries, gallery)
assert (output.ndim, output.dtype) == (4, tensorrt_lean.float32)
name, ptx, launch, scalars = plugin.aot_impl_func(queries, gallery, (output,), 0)
assert isinstance(launch, trtp.KernelLaunchParams)
print(name, ptx, len(scalars), *plugin.input_tensor_names)
"""


def test_the_kernel_equals_the_oracle_in_the_interpreter():
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    assert len(python(INTERPRET, env=environment).splitlines()) == 10


def assemble(ptx, tmp_path, sm=80):
    """ptxas's report, which is also proof that the edited PTX is still valid."""
    (tmp_path / "kernel.ptx").write_text(ptx)
    command = [triton.knobs.nvidia.ptxas.path, "-v", f"-arch=sm_{sm}", "kernel.ptx"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize("precision", ["int8", "fp16"])
@pytest.mark.parametrize("sm", [80, 87, 89, 90])
def test_the_ptx_uses_tensor_cores_and_takes_tensorrts_arguments(tmp_path, sm, precision):
    from qareid.export.gpu.ptx import compile_ptx

    ptx, launch = compile_ptx(288, 128, precision)
    kind = "s8" if precision == "int8" else "f16"
    assert re.search(rf"mma.sync\S*\.{kind}\.{kind}", ptx) and "cp.async" in ptx
    parameters = re.search(rf"\.entry {launch['name']}\(([^)]*)\)", ptx)[1].split(",")
    assert [each.split()[:2] for each in parameters] == [[".param", ".u64"]] * 3
    assert f".reqntid {launch['threads']}" in ptx and "/" not in ptx
    assert " 0 bytes spill stores" in assemble(ptx, tmp_path, sm)


@pytest.mark.parametrize(("cells", "channels", "precision"), [(4, 4, "int8"), (50, 20, "fp16"), (1152, 1024, "fp16")])
def test_other_shapes_compile(tmp_path, cells, channels, precision):
    from qareid.export.gpu.ptx import compile_ptx

    assert "bidirectional_maxima" in assemble(compile_ptx(cells, channels, precision)[0], tmp_path)


def test_the_plugin_registers_with_the_real_tensorrt_plugin():
    pytest.importorskip("tensorrt_lean")
    assert python(REGISTER).splitlines()[-1] == "kernel the PTX 0 queries gallery"


def test_the_graph_holds_the_custom_node(tiny_bundle):
    graph = onnx.load(tiny_bundle("int8", "tensorrt") / "matcher_plugin.onnx").graph
    nodes = [node for node in graph.node if node.op_type == "bidirectional_maxima"]
    inputs = [["query_cells", "gallery_cells"], ["query_changed_cells", "gallery_changed_cells"]]
    assert sorted(list(node.input) for node in nodes) == inputs
    for node in nodes:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        assert attributes == {"plugin_namespace": b"qareid", "aot": 1}
    cells = graph.input[0].type.tensor_type
    assert (cells.elem_type, cells.shape.dim[2].dim_value) == (onnx.TensorProto.INT32, 24 // 4)
