"""Builds one engine through Polygraphy, with TensorRT's whole log on stdout.

Runs as a process of its own: Polygraphy chooses its TensorRT as it loads, and a builder can abort its process.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from qareid.export.gpu.plugin import register_plugin


def build_engine(
    target: str,
    graph: str,
    engine: str,
    profiles: list[dict[str, list[int]]],
    sm: int | None,
    timing_cache: str,
    plugin: dict[str, Any] | None,
) -> None:
    """Each profile gives the least, usual and largest size of each dynamic axis, by its name."""
    os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(target == "tensorrt-rtx"))
    import onnx
    from polygraphy.backend import trt
    from polygraphy.backend.tensorrt_rtx import CreateConfigRTX
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity, G_LOGGER.colors = G_LOGGER.EXTRA_VERBOSE, False
    if plugin:
        register_plugin(Path(plugin["ptx"]).read_text(), plugin)
    shapes = {each.name: each.type.tensor_type.shape.dim for each in onnx.load(graph).graph.input}
    ranges = [trt.Profile() for _ in profiles]
    for profile, sizes in zip(ranges, profiles, strict=True):
        for name, dims in shapes.items():
            spans = [sizes[dim.dim_param] if dim.dim_param else [dim.dim_value] * 3 for dim in dims]
            profile.add(name, *zip(*spans, strict=True))
    settings = {"profiles": ranges, "load_timing_cache": timing_cache}
    if target == "tensorrt-rtx":
        config = CreateConfigRTX(compute_capabilities=[divmod(sm, 10)] if sm else None, **settings)
    else:
        config = trt.CreateConfig(**settings)  # leaves TF32 off, so that the head's FP32 is FP32
    network = trt.network_from_onnx_path(graph, strongly_typed=True)
    plan = trt.engine_bytes_from_network(network, config, save_timing_cache=timing_cache)
    Path(engine).write_bytes(plan)
    if target == "tensorrt":  # RTX lists its layers in the log; TensorRT's inspector does so in the same form
        from tensorrt import LayerInformationFormat

        loaded = trt.engine_from_bytes(plan)
        print(loaded.create_engine_inspector().get_engine_information(LayerInformationFormat.ONELINE))


if __name__ == "__main__":
    build_engine(**json.loads(sys.argv[1]))
