"""Registers the compiled kernel with TensorRT, which copies the PTX into the engine: no Python runs at inference."""

from typing import Any

NAMESPACE, NAME = "qareid", "bidirectional_maxima"


def register_plugin(ptx: str, launch: dict[str, Any]) -> None:
    import tensorrt as trt
    import tensorrt.plugin as trtp

    @trtp.register(f"{NAMESPACE}::{NAME}")
    def describe(queries: trtp.TensorDesc, gallery: trtp.TensorDesc) -> trtp.TensorDesc:
        shape = (queries.shape_expr[0], gallery.shape_expr[0], 2, queries.shape_expr[1])
        return trtp.from_shape_expr(shape, trt.float32)

    @trtp.aot_impl(f"{NAMESPACE}::{NAME}")
    def kernel(
        queries: trtp.TensorDesc, gallery: trtp.TensorDesc, outputs: tuple[trtp.TensorDesc], tactic: int
    ) -> tuple[str | bytes, str | bytes, trtp.KernelLaunchParams, trtp.SymExprs]:
        grid = {"grid_x": gallery.shape_expr[0], "grid_y": queries.shape_expr[0]}
        parameters = trtp.KernelLaunchParams(**grid, block_x=launch["threads"], shared_mem=launch["shared"])
        return launch["name"], ptx, parameters, trtp.SymIntExprs(0)
