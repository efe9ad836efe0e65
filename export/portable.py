"""Rewrites of ONNX graphs for the machines that would refuse or misread them. They need no PyTorch."""

import onnx
from onnx import TensorProto, helper


def with_uint8_only_cast(model: onnx.ModelProto) -> onnx.ModelProto:
    """TensorRT 10 lets nothing but Cast read a uint8 input, and the exporter asks it for its Shape."""
    graph = model.graph
    for image in (each.name for each in graph.input if each.type.tensor_type.elem_type == TensorProto.UINT8):
        readers = [node for node in graph.node if image in node.input]
        casts = [node for node in readers if node.op_type == "Cast"]
        shapes = [node for node in readers if node.op_type == "Shape"]
        if casts and shapes:
            for node in shapes:
                node.input[0] = casts[0].output[0]
            set_nodes(graph, [casts[0], *(node for node in graph.node if node != casts[0])])
    return model


def with_fp32_sums(model: onnx.ModelProto) -> onnx.ModelProto:
    """FP16 weights and inputs, widened before use. ONNX Runtime does so on x86, but on ARM it adds up in FP16."""
    graph = model.graph
    halves = {each.name for each in graph.initializer if each.data_type == TensorProto.FLOAT16}
    halves |= {each.name for each in graph.input if each.type.tensor_type.elem_type == TensorProto.FLOAT16}
    widened = set()
    for node in graph.node:
        if node.op_type != "Cast":
            widened |= halves.intersection(node.input)
            node.input[:] = [f"{name}/fp32" if name in halves else name for name in node.input]
        elif (wanted := next(each for each in node.attribute if each.name == "to")).i == TensorProto.FLOAT16:
            wanted.i = TensorProto.FLOAT
    if widened:
        casts = [helper.make_node("Cast", [name], [f"{name}/fp32"], to=TensorProto.FLOAT) for name in sorted(widened)]
        set_nodes(graph, [*casts, *graph.node])
        del graph.value_info[:]
    return model


def set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)
