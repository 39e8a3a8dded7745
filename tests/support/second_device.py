"""A simulated second device, for finding tensors on the wrong one without a GPU.

Values stay in host memory. Memory that belongs to the device is registered, and every PyTorch call is held to
CUDA's rules on mixing the two. Neither CUDA's kernels nor its autocast are modelled.
"""

from contextlib import contextmanager
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vsr_train.hardware import Hardware

HOST, DEVICE = torch.device("cpu"), torch.device("cpu", 1)
_memory = WeakSet()


class WrongDevice(AssertionError):
    """No RuntimeError, so that the code under test cannot take it for one of PyTorch's."""


def _tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, Tensor) else []


def _resident(tensor):
    return tensor.untyped_storage() in _memory


def _allocate(values):
    _memory.update(tensor.untyped_storage() for tensor in _tensors(values))
    return values


def _is_device(value):
    return isinstance(value, torch.device) and value == DEVICE


class _Rules(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls_on_device = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return self._attribute(function, args[0])
        if name == "_parse_to":  # how `Module.to` reads its arguments
            return function(*args, **kwargs)
        named = [one for one in (*args, *kwargs.values()) if isinstance(one, torch.device)]
        if named:
            args = [HOST if _is_device(one) else one for one in args]
            kwargs = {key: HOST if _is_device(one) else one for key, one in kwargs.items()}
        if name in ("to", "cpu"):
            return self._move(function, args, kwargs, [HOST] if name == "cpu" else named)
        operands = self._operands(name, args, kwargs)
        on_device = any(map(_resident, operands))
        if on_device and name in ("numpy", "__array__"):
            raise WrongDevice("NumPy cannot read a tensor on the device")
        # As on CUDA, a host scalar goes with anything.
        if on_device and any(one.ndim and not _resident(one) for one in operands):
            raise WrongDevice(f"{name} was given tensors on both devices")
        result = function(*args, **kwargs)
        if _is_device(named[0]) if named else on_device:
            self.calls_on_device += 1
            _allocate(result)
        return result

    def _attribute(self, getter, tensor):
        if getter.__self__ is Tensor.device:
            return DEVICE if _resident(tensor) else getter(tensor)
        # Autograd allocates gradients out of this mode's sight.
        return _allocate(getter(tensor)) if _resident(tensor) else getter(tensor)

    def _move(self, function, args, kwargs, named):
        source, *others = _tensors(args)
        wanted = _is_device(named[0]) if named else _resident((others or [source])[0])
        result = function(*args, **kwargs)
        if wanted != _resident(source):
            result = result.clone()
        return _allocate(result) if wanted else result

    def _operands(self, name, args, kwargs):
        """Those that must share a device."""
        if name in ("copy_", "ctc_loss", "__set__", "_has_compatible_shallow_copy_type"):
            return _tensors(args[0])
        if name in ("__getitem__", "__setitem__") and _resident(args[0]):  # host indices are copied over
            return [args[0]]
        return _tensors([*args, *kwargs.values()])


@contextmanager
def second_device():
    """Makes it the best hardware, and fails if nothing ran on it."""
    with patch.object(Hardware, "best", lambda: Hardware(DEVICE, torch.float32)), _Rules() as rules:
        yield
    assert rules.calls_on_device, "nothing ran on the second device"
