"""Makes a bundle's graphs fit for any machine, whichever release wrote them, and checks them alike on each."""

from collections.abc import Callable
from typing import Any

from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.parity import Outputs, check_parity, reference_outputs


class Widened(Bundle):
    """A bundle whose FP16 graphs are read with FP32 sums. What a GPU's own sums do is for its engines' check."""

    def read(self, name: str) -> bytes:
        data = super().read(name)
        if self.manifest.precision != "fp16" or not name.endswith(".onnx"):
            return data
        from qareid.export.portable import with_fp32_sums

        return rewritten(data, with_fp32_sums)


def rewritten(graph: bytes, rewrite: Callable[[Any], Any]) -> bytes:
    import onnx  # late: copying an INT8 bundle for CPUs does without it

    return rewrite(onnx.load_from_string(graph)).SerializeToString()


def mend_graphs(bundle: Bundle) -> None:
    graphs = [name for name in bundle.manifest.files if name.endswith(".onnx")]
    for name in graphs:
        if not bundle.manifest.for_gpu:
            bundle.add(name, Widened(bundle.folder, bundle.manifest).read(name))
        else:
            from qareid.export.portable import with_uint8_only_cast

            bundle.add(name, rewritten(bundle.read(name), with_uint8_only_cast))


def check_graphs(bundle: Bundle, reference: Outputs | None = None) -> dict[str, float]:
    engine = Engine.on_cpu(Widened(bundle.folder, bundle.manifest))
    return check_parity(engine, reference or reference_outputs(bundle))
