"""The PyTorch model and its training."""
