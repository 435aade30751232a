"""The pixel-clustering loss in PyTorch, and our kernels' agreement with its autograd."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import torch

from bridge import LOSS_VARIANTS, Bridge, LossInputs

ALPHA = 1.0
BETA = 2.0
TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-10}
CHECKED = (
    LossInputs(64, 16, 256, 256, 0.4, 0),
    LossInputs(5, 21, 321, 321, 0.4, 0),
    LossInputs(2, 19, 512, 1024, 0.4, 0),
    LossInputs(3, 7, 33, 37, 0.4, 0),
    LossInputs(2, 70, 35, 31, 0.4, 0),
    LossInputs(2, 16, 64, 64, 0.4, 1e4),
    LossInputs(2, 5, 9, 12, 0, 0),
    LossInputs(2, 5, 9, 12, 1, 0),
)


def sample_losses(features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    x = features.flatten(2)
    is_positive = mask.flatten(2) != 0
    positives = is_positive.sum(2, keepdim=True).to(x.dtype)
    negatives = x.shape[2] - positives
    positive_mean = torch.where(is_positive, x, 0).sum(2, keepdim=True) / positives.clamp(min=1)
    negative_mean = torch.where(is_positive, 0, x).sum(2, keepdim=True) / negatives.clamp(min=1)
    residuals = x - torch.where(is_positive, positive_mean, negative_mean)
    hinges = (residuals.square().sum(1, keepdim=True) - ALPHA).relu()
    pixel_terms = (hinges / torch.where(is_positive, positives, negatives)).sum((1, 2))
    centre_hinge = (BETA - (positive_mean - negative_mean).square().sum((1, 2))).relu()
    return pixel_terms + centre_hinge * (positives * negatives > 0).flatten()


def mean_loss(features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return sample_losses(features, mask).mean()


Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def compiled_loss() -> Loss:
    """For one shape. Left to itself, PyTorch would compile slower kernels for a second."""
    torch.compiler.reset()
    # Which of a kernel's variants is the fastest must not be remembered from a shared GPU.
    options = {"autotune_local_cache": False, "compile_threads": 1}
    loss: Loss = torch.compile(mean_loss, dynamic=False, options=options)
    return loss


def loss_calls(
    loss: Loss, features: torch.Tensor, mask: torch.Tensor
) -> dict[str, Callable[[], object]]:
    trained = features.clone().requires_grad_()
    return {
        "loss": lambda: loss(features, mask),
        "loss and gradient": lambda: torch.autograd.grad(loss(trained, mask), trained),
    }


def _compile(shape: tuple[int, ...]) -> None:
    features = torch.rand(shape, device="cuda")
    mask = torch.zeros(shape[0], 1, *shape[2:], dtype=torch.uint8, device="cuda")
    for call in loss_calls(compiled_loss(), features, mask).values():
        call()


@contextmanager
def compile_in_parallel(shapes: Sequence[tuple[int, ...]]) -> Iterator[None]:
    """Fills PyTorch's cache of kernels, in other processes, while the block runs."""
    workers = min(len(shapes), os.cpu_count() or 1)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        results = pool.map(_compile, shapes)
        yield
        list(results)


def _error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """As a share of the largest expected magnitude."""
    return float((actual - expected).abs().max() / expected.abs().max())


def autograd_errors(bridge: Bridge) -> Iterator[dict[str, object]]:
    for dtype, tolerance in TOLERANCE.items():
        for inputs in CHECKED:
            features, mask = bridge.loss_inputs(inputs, dtype)
            exact = features.to(torch.float64, copy=True).requires_grad_()
            expected = sample_losses(exact, mask)
            (expected_gradient,) = torch.autograd.grad(expected.mean(), exact)
            results = {name: bridge.loss(name, inputs, features, mask) for name in LOSS_VARIANTS}
            errors = [_error(losses, expected.detach()) for losses, _ in results.values()]
            gradient_error = _error(results["fused_backward"][1], expected_gradient)
            yield {
                "dtype": str(dtype),
                "shape": list(features.shape),
                "positive_share": inputs.positive_share,
                "common_offset": inputs.common_offset,
                "loss_error": max(errors),
                "gradient_error": gradient_error,
                "within_tolerance": all(error <= tolerance for error in [*errors, gradient_error]),
            }
