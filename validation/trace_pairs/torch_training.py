"""A training loop under the PyTorch profiler, with one change applied or not."""

from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
import torchvision

from pairs import TorchPair

_CLASSES = 100
_WARM_UP_STEPS = 4
_STEPS = 8
_WORKERS = 12
Batch = tuple[Any, Any]


class _Images:
    """Augments as an image classifier's data set does, without files to read."""

    def __init__(self, pixels: int) -> None:
        transforms = torchvision.transforms
        self._image = transforms.ToPILImage()(torch.rand(3, 256, 256))
        self._augment = transforms.Compose(
            [
                transforms.RandomCrop(pixels),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize([0.5] * 3, [0.25] * 3),
            ]
        )

    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> Batch:
        return self._augment(self._image), index % _CLASSES


def _model(pair: TorchPair) -> Any:
    nn, width = torch.nn, 256
    if pair.model == "perceptron":
        hidden = [layer for _ in range(8) for layer in (nn.Linear(width, width), nn.ReLU())]
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * pair.pixels**2, width), *hidden)
    if pair.model == "transformer":
        layers = [nn.TransformerEncoderLayer(width, 4, 512, batch_first=True) for _ in range(3)]
        rows = [nn.Flatten(1, 2), nn.Linear(pair.pixels, width)]
        return nn.Sequential(*rows, *layers, nn.AdaptiveAvgPool2d((1, width)), nn.Flatten())
    return torchvision.models.get_model(pair.model, num_classes=_CLASSES)


def _on_side_stream(batches: Iterator[Batch]) -> Iterator[Batch]:
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    for images, labels in batches:
        with torch.cuda.stream(side):
            uploaded = images.cuda(non_blocking=True), labels.cuda(non_blocking=True)
        main.wait_stream(side)
        for tensor in uploaded:
            tensor.record_stream(main)
        yield uploaded


class Training:
    def __init__(self, pair: TorchPair) -> None:
        self._pair = pair
        with torch.device("cuda"):
            self._model = _model(pair)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=1e-4, momentum=0.9)
        shape = (pair.batch, 3, pair.pixels, pair.pixels)
        self._resident = (
            torch.randn(shape, device="cuda"),
            torch.randint(_CLASSES, (pair.batch,), device="cuda"),
        )

    def record(self, fixed: bool, path: Path) -> None:
        change = self._pair.change
        batches = self._batches(fixed)
        step = self._graph() if change == "graph" and fixed else self._step
        schedule = torch.profiler.schedule(wait=0, warmup=_WARM_UP_STEPS, active=_STEPS, repeat=1)
        total = torch.zeros((), device="cuda")
        with torch.profiler.profile(
            schedule=schedule, on_trace_ready=lambda done: done.export_chrome_trace(str(path))
        ) as profiler:
            for number in range(1, _WARM_UP_STEPS + _STEPS + 1):
                loss = step(next(batches))
                if change == "no_item":
                    total += loss if fixed else loss.item()
                if change == "no_item_in_norm":
                    for parameter in self._model.parameters():
                        norm = parameter.grad.norm()
                        total += norm if fixed else norm.item()
                # So that both sides' profiles hold the same work, and no other.
                if number in (_WARM_UP_STEPS, _WARM_UP_STEPS + _STEPS):
                    torch.cuda.synchronize()
                profiler.step()

    def _step(self, batch: Batch) -> Any:
        self._optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(self._model(batch[0]), batch[1])
        loss.backward()
        self._optimizer.step()
        return loss.detach()

    def _graph(self) -> Callable[[Batch], Any]:
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self._step(self._resident)
        self._optimizer.zero_grad()
        with torch.cuda.graph(graph, stream=stream):
            self._step(self._resident)
        return lambda _: graph.replay()

    def _batches(self, fixed: bool) -> Iterator[Batch]:
        change = self._pair.change
        if change in ("graph", "no_item", "no_item_in_norm"):
            return cycle([self._resident])
        if change == "workers":
            batches = self._loader(with_workers=fixed, pinned=True)
        elif change == "pinning_in_loader":
            batches = self._loader(with_workers=True, pinned=fixed)
        else:
            batches = self._in_memory(fixed)
        if change == "side_stream" and fixed:
            return _on_side_stream(batches)
        blocks = change in ("pinning", "pinning_in_loader", "non_blocking") and not fixed
        return (
            (images.cuda(non_blocking=not blocks), labels.cuda(non_blocking=not blocks))
            for images, labels in batches
        )

    def _in_memory(self, fixed: bool) -> Iterator[Batch]:
        images, labels = (tensor.cpu() for tensor in self._resident)
        if fixed or self._pair.change != "pinning":
            images, labels = images.pin_memory(), labels.pin_memory()
        return cycle([(images, labels)])

    def _loader(self, with_workers: bool, pinned: bool) -> Iterator[Batch]:
        loader = torch.utils.data.DataLoader(
            _Images(self._pair.pixels),
            self._pair.batch,
            num_workers=_WORKERS if with_workers else 0,
            pin_memory=pinned,
        )
        batches: Iterator[Batch] = iter(loader)
        # Past the workers' start, their first batches and the growth of the pinned pool.
        for _ in range(2 * _WORKERS if with_workers else 1):
            self._step(tuple(tensor.cuda(non_blocking=True) for tensor in next(batches)))
        return batches
