"""The part of a graph that runs in INT8: the encoder's trunks, or the detector's body.

The parser stays in floating point. It is small, and rounding moves its hard mask, and the signature with it.
"""

import onnx

TRUNK_PREFIXES = ("branches.", "appearance.branch.", "detector.body.")
BETWEEN_CONVOLUTIONS = ("Add", "Clip", "MaxPool", "Relu", "Resize")


class Trunks:
    def __init__(self, model: onnx.ModelProto) -> None:
        constants = {tensor.name for tensor in model.graph.initializer}
        self.nodes: list[onnx.NodeProto] = []
        self.labels: dict[str, str] = {}  # each activation's name in the graph, and one that any export gives it
        branches: dict[str, str] = {}
        for node in model.graph.node:
            sources = [name for name in node.input if name and name not in constants]
            if node.op_type == "Conv" and node.name.startswith(TRUNK_PREFIXES):
                self.labels.setdefault(node.input[0], f"{node.name}/input")
                self.labels[node.output[0]], branches[node.output[0]] = node.name, node.name.split(".")[1]
            elif node.op_type in BETWEEN_CONVOLUTIONS and len(within := set(map(branches.get, sources))) == 1:
                if None in within:
                    continue
                self.labels[node.output[0]] = f"{self.labels[sources[0]]}/{node.op_type}"
                branches[node.output[0]] = branches[sources[0]]
            else:
                continue
            self.nodes.append(node)
        self.convolutions = [node for node in self.nodes if node.op_type == "Conv"]

    def stored_activations(self) -> list[str]:
        """Every activation that reaches memory. One that only feeds a ReLU is fused with it."""
        fused = {node.input[0] for node in self.nodes if node.op_type in ("Clip", "Relu")}
        return [name for name in self.labels if name not in fused]

    def convolution_and_skip_inputs(self) -> list[str]:
        """What TensorRT wants quantised. At a residual add that is the skip, and not the convolution's output."""
        wanted = {node.input[0] for node in self.convolutions} | {
            node.input[1] for node in self.nodes if node.op_type == "Add"
        }
        return [name for name in self.stored_activations() if name in wanted]
