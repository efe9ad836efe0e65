"""Optimisers and learning-rate schedules."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from qareid.train.config import Config
from qareid.train.devices import has_native_bfloat16

DECAY_EPOCHS = 40  # section 3.1


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates (Jordan et al., 2024), scaled to share AdamW's learning rate.

    PyTorch's own takes no convolutions and works only in BF16, which many CPUs emulate.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                direction = weight.grad.lerp(momentum, 0.9).flatten(1)
                update = orthogonalise(direction.bfloat16() if has_native_bfloat16(weight.device) else direction)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    if matrix.dtype == torch.bfloat16:
        for _ in range(5):
            matrix = newton_schulz_step(matrix @ matrix.T) @ matrix
        return matrix
    gram = matrix @ matrix.T  # FP32 is exact enough to take all the steps on this, which is far smaller
    steps = [newton_schulz_step(gram)]
    for _ in range(4):
        gram = steps[-1] @ gram @ steps[-1]
        steps.append(newton_schulz_step(gram))
    return torch.linalg.multi_dot([*reversed(steps), matrix])


def newton_schulz_step(gram: Tensor) -> Tensor:
    step = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    step.diagonal().add_(3.4445)
    return step


def make_optimizers(model: nn.Module, config: Config) -> list[torch.optim.Optimizer]:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    if config.optimizer == "adam":
        return [torch.optim.Adam(trained, config.learning_rate, weight_decay=config.weight_decay, fused=True)]

    def mixes_channels(weight: Tensor) -> bool:
        return weight.ndim == 4 and min(weight.shape[:2]) >= 16

    others = [weight for weight in trained if not mixes_channels(weight)]
    return [
        Muon(filter(mixes_channels, trained), config.learning_rate, config.weight_decay),
        torch.optim.AdamW(others, config.learning_rate, weight_decay=0.0, fused=True),
    ]


def learning_rate(config: Config, step: int, steps: int, epoch: int) -> float:
    if config.schedule == "steps":
        return config.learning_rate * 0.1 ** (epoch // DECAY_EPOCHS)
    warm_up, cool_down = (step + 1) / (0.02 * steps + 1), (steps - step) / (0.8 * steps)
    return config.learning_rate * min(warm_up, 1.0, cool_down)
