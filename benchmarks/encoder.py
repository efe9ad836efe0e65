"""The encoder beside the alternatives, the parser included on all sides: `python benchmarks/encoder.py paper`."""

from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxsim
import torch

from qareid.runtime import Engine
from qareid.runtime.inference.images import resize
from qareid.runtime.inference.parity import relative_errors
from qareid.runtime.synthetic import render_crowd
from qareid.train.model.network import QaReid
from qareid.train.teaching.teachers import import_openvino

from timing import bundle_of, checkpoint_of, print_machine, print_table, side_by_side

openvino = import_openvino()

Encode = Callable[[np.ndarray], np.ndarray]  # images to embeddings


def in_pytorch(encoder: Callable) -> Encode:
    return torch.inference_mode()(lambda images: encoder(torch.from_numpy(images)).halves[0].vector.numpy())


def in_onnxruntime(graph: Path) -> Encode:
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images})[2]


def in_openvino(graph: Path, precision: str) -> tuple[str, Encode]:
    """With the floating-point type that it really chose: a CPU without BF16 gets FP32."""
    model = openvino.Core().read_model(onnxsim.simplify(onnx.load(graph))[0].SerializeToString())  # constants folded
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    return compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(), lambda images: compiled(images)["vector"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=["paper", "edge"])
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    arguments = parser.parse_args()
    exact, integer = (bundle_of(arguments.preset, precision) for precision in ("fp32", "int8"))
    model, engine = QaReid.load(checkpoint_of(arguments.preset)), Engine.load(integer)
    encoder = model.to(memory_format=torch.channels_last).encoder
    floating, openvino_float = in_openvino(exact / "encoder.onnx", "bf16")
    contenders = {
        "qareid INT8": lambda images: engine.encode(images).vectors,
        "PyTorch eager FP32": in_pytorch(encoder),
        **({} if arguments.no_compile else {"torch.compile FP32": in_pytorch(torch.compile(encoder, dynamic=False))}),
        "ONNX Runtime FP32": in_onnxruntime(exact / "encoder.onnx"),
        f"OpenVINO {floating.upper()}": openvino_float,
        "OpenVINO INT8, our graph": in_openvino(integer / "encoder.onnx", "f32")[1],
    }
    crops = render_crowd(40)[::-3][: arguments.batch]
    images = np.stack([resize(crop, model.config.height, model.config.width) for crop in crops])
    reference = contenders["PyTorch eager FP32"](images)
    one, many = (
        side_by_side({name: partial(work, batch) for name, work in contenders.items()}, arguments.seconds)
        for batch in (images[:1], images)
    )
    rows = [
        [
            name,
            f"{one[name]:.1f}",
            f"{one[name] / one['qareid INT8']:.2f}x",
            f"{many[name] / len(images):.1f}",
            f"{many[name] / many['qareid INT8']:.2f}x",
            f"{np.median(relative_errors(work(images), reference)):.1%}",
        ]
        for name, work in contenders.items()
    ]
    print_machine("torch", "onnxruntime", "openvino")
    heads = ["encoder", "one crop, ms", "our lead", f"batch of {len(images)}, ms a crop", "our lead", "vector's error"]
    print_table(f"Encoder, `{arguments.preset}`", heads, rows)


if __name__ == "__main__":
    main()
