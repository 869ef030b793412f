"""What eager calls need from torch. Imported only once a tensor has been passed."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

# In the order of lotcast::DType.
_TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int32, torch.int64)


def is_tracing() -> bool:
    """Whether jit.trace, make_fx or fake tensors are active. They cannot see a native call."""
    state: Any = torch._C
    if state._len_torch_dispatch_stack() or state._len_torch_function_stack():
        from torch.fx.experimental.proxy_tensor import get_proxy_mode

        fake = state._get_dispatch_mode(state._TorchDispatchModeKey.FAKE)
        if get_proxy_mode() is not None or fake is not None:
            return True
    return bool(state._is_tracing())


def empty_beside(tensor: Tensor, shape: Sequence[int], dtype: int) -> Tensor:
    if dtype >= len(_TYPES):
        raise TypeError("ids must be int32 or int64, but are unsigned")
    return tensor.new_empty(shape, dtype=_TYPES[dtype])


def entropy(beside: Tensor) -> Tensor:
    """64 bits from the generator of a tensor's device.

    So `torch.manual_seed` governs unseeded draws, and each replay of a CUDA graph gets new ones.
    """
    return beside.new_empty((), dtype=torch.int64).random_(-(2**63), None)


def packed(tensor: Tensor, to_float32: bool) -> Tensor:
    return (tensor.float() if to_float32 else tensor).contiguous()


def device_bytes(address: int, size: int, gpu: int) -> Tensor:
    """The library's own device memory, for a collective to read or fill."""
    layout = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device=f"cuda:{gpu}")
