"""The suite's timer, inputs and loss kernels, through libstreamlap_peers.so."""

import ctypes
import statistics
from collections.abc import Callable
from pathlib import Path

import torch

LOSS_VARIANTS = ("stepwise", "thrust", "fused_static", "fused_dynamic", "fused", "fused_backward")
SAMPLES = 15
# A slow peer gets fewer samples.
ENOUGH_US = 300_000


class LossInputs(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_size_t) for name in ("samples", "channels", "height", "width")),
        *((name, ctypes.c_double) for name in ("positive_share", "common_offset")),
    )


def _address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


class Bridge:
    def __init__(self, build: Path) -> None:
        self._library = ctypes.CDLL(str(build.resolve() / "libstreamlap_peers.so"))

    def _call(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, name)
        function.restype = ctypes.c_char_p
        if failure := function(*arguments):
            raise RuntimeError(failure.decode())

    def time_cold(self, enqueue: Callable[[], object]) -> tuple[float, bool]:
        """The median time in µs on the default stream, and whether every sample was gated."""
        enqueue()
        torch.cuda.synchronize()
        callback = ctypes.CFUNCTYPE(None)(enqueue)
        time, gated = ctypes.c_double(), ctypes.c_bool()
        samples: list[tuple[float, bool]] = []
        while len(samples) < SAMPLES and sum(us for us, _ in samples) < ENOUGH_US:
            self._call(
                "streamlap_time_cold", None, callback, ctypes.byref(time), ctypes.byref(gated)
            )
            samples.append((time.value, gated.value))
        return statistics.median(us for us, _ in samples), all(flag for _, flag in samples)

    def loss_inputs(
        self, inputs: LossInputs, dtype: torch.dtype
    ) -> tuple[torch.Tensor, torch.Tensor]:
        features = torch.empty(
            inputs.samples, inputs.channels, inputs.height, inputs.width, dtype=dtype
        )
        mask = torch.empty_like(features[:, :1], dtype=torch.uint8).contiguous()
        in_double = ctypes.c_bool(dtype == torch.float64)
        self._call(
            "streamlap_loss_inputs",
            ctypes.byref(inputs),
            in_double,
            _address(features),
            _address(mask),
        )
        return features.cuda(), mask.cuda()

    def loss(
        self, variant: str, inputs: LossInputs, features: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each sample's loss, and the gradient, which stays NaN unless the variant writes it."""
        losses = features.new_full((inputs.samples,), torch.nan)
        gradient = torch.full_like(features, torch.nan)
        arrays = (ctypes.c_void_p * 4)(*map(_address, (features, mask, losses, gradient)))
        in_double = ctypes.c_bool(features.dtype == torch.float64)
        self._call(
            "streamlap_loss", ctypes.byref(inputs), in_double, LOSS_VARIANTS.index(variant), arrays
        )
        return losses, gradient
