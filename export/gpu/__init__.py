"""TensorRT: the matching plugin and the engine builder."""
