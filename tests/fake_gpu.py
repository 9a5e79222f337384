"""Apple's GPU, played by the CPU. It refuses what the real one refuses or gets wrong."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
import torch._dynamo  # it must find the real `is_available`
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from acnegrade import runtime

MPS = torch.device("mps")
ACROSS_DEVICES = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type", "type_as"}
BY_INDEX = {"__getitem__", "__setitem__"}  # an index may stay on the CPU


def is_on_gpu(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_gpu", False)


def is_mps(value):
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "mps"


class FakeGpu(TorchFunctionMode):
    """A tensor is on the GPU if its storage bears a mark, which each result inherits."""

    results = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        given = tree_leaves((args, kwargs))
        tensors = [value for value in given if isinstance(value, Tensor)]
        is_placed, is_sent = any(map(is_on_gpu, tensors)), any(map(is_mps, given))
        if name in ("device", "_parse_to") or not (is_placed or is_sent):
            return function(*args, **kwargs)
        if function == Tensor.device.__get__:
            return MPS
        if name == "cpu" or (name == "to" and "cpu" in map(str, args[1:2])):
            return function(*args, **kwargs).clone()
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the GPU cannot become an array.")
        if torch.channels_last in (v for v in given if isinstance(v, torch.memory_format)):
            raise RuntimeError("Channels-last gives wrong results on this GPU.")
        operands = tensors[:1] if name in BY_INDEX else tensors
        is_mixed = any(tensor.ndim and not is_on_gpu(tensor) for tensor in operands)
        if is_mixed and not is_sent and name not in ACROSS_DEVICES:
            raise RuntimeError(f"{name} was given tensors on two devices.")

        args, kwargs = tree_map(lambda value: "cpu" if is_mps(value) else value, (args, kwargs))
        if name in ("to", "as_tensor") and tensors and not is_on_gpu(args[0]):
            args = (args[0].clone(), *args[1:])
        result = function(*args, **kwargs)
        if name != "copy_":
            for tensor in (value for value in tree_leaves(result) if isinstance(value, Tensor)):
                if tensor.dtype == torch.float64:
                    raise TypeError("This GPU has no float64.")
                tensor.untyped_storage().on_gpu = True
                self.results += 1
        return result


@contextmanager
def fake_gpu():
    runtime._usable.cache_clear()
    with patch("torch.backends.mps.is_available", return_value=True), FakeGpu() as gpu:
        yield gpu
    runtime._usable.cache_clear()
    assert gpu.results, "Nothing was computed on the GPU."
