"""The one way in which a trained network is run, so that no method knows what runs it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from acnegrade.networks.in_onnx import OnnxNetwork
from acnegrade.runtime import Runtime

if TYPE_CHECKING:
    from acnegrade.networks.in_torch import TorchNetwork

EXPORTED_FROM = "exported_from"  # in the metadata of a file whose tensors went into ONNX files

Calls = dict["Network", Sequence[NDArray[Any]]]
_calls: ContextVar[Calls | None] = ContextVar("calls", default=None)


class Network:
    """Arrays in, arrays out. Each has a row for each item, and no item depends on another.

    `build` makes it in torch from the safetensors files `weights`. In an exported bundle those
    files hold settings alone, `build` is never called, and an ONNX file beside them is run.
    """

    def __init__(
        self,
        name: str,
        weights: Sequence[Path],
        build: Callable[[], "TorchNetwork"],
        runtime: Runtime,
    ) -> None:
        self.name, self.weights, self.build, self._runtime = name, weights, build, runtime

    def __call__(self, *inputs: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """An output that is not asked for stays on the device."""
        if (calls := _calls.get()) is not None:
            calls[self] = [array[:1] for array in inputs]
        return self._loaded(*inputs)

    def graph_beside(self, weights: Path) -> Path:
        return weights.with_name(f"{weights.stem}.{self.name}.onnx")

    @cached_property
    def _loaded(self) -> Callable[..., Iterator[NDArray[Any]]]:
        if is_exported(self.weights[0]):
            return OnnxNetwork(self.graph_beside(self.weights[0]), self._runtime.threads)
        return self.build()


def is_exported(weights: Path) -> bool:
    # What is wrong with a file is told by whoever reads its tensors.
    with suppress(OSError, SafetensorError), safe_open(weights, "np") as file:
        return EXPORTED_FROM in (file.metadata() or {})
    return False


@contextmanager
def recorded() -> Iterator[Calls]:
    """Collect the networks that run meanwhile, each with one item of its inputs."""
    calls: Calls = {}
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)
