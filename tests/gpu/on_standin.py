"""on_cuda.py for the stand-in: host tensors that tell DLPack that they are on GPU 0."""

import contextlib
import ctypes
import importlib.util
import sys
from pathlib import Path

import torch

_PATH = next((Path(__file__).parents[2] / "build/dev/tests/gpu").glob("_core*.so"))
_spec = importlib.util.spec_from_file_location("lotcast._core", _PATH)
sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_spec.name])
_library = ctypes.CDLL(str(_PATH))
_library.standin_copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64]
STREAM = ctypes.c_void_p(0x5EA)

_Lend = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int32))
_Stream = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_void_p)
)


class _Table(ctypes.Structure):
    _fields_ = (("header", ctypes.c_void_p * 5), ("lend", _Lend), ("stream", _Stream))


_NAME = b"dlpack_exchange_api"
_open = ctypes.PYFUNCTYPE(ctypes.POINTER(_Table), ctypes.py_object, ctypes.c_char_p)
_make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
_torchs = _open(("PyCapsule_GetPointer", ctypes.pythonapi))(
    torch.Tensor.__dlpack_c_exchange_api__, _NAME
)[0]


def _lend(tensor, out):
    result = _torchs.lend(tensor, out)
    out[2], out[3] = 2, 0  # After the data pointer: the device's type and index.
    return result


def _stream(_type, _index, out):
    out[0] = STREAM.value
    return 0


_table = _Table(_torchs.header, _Lend(_lend), _Stream(_stream))


class OnGpu(torch.Tensor):
    __dlpack_c_exchange_api__ = _make(("PyCapsule_New", ctypes.pythonapi))(
        ctypes.addressof(_table), _NAME, None
    )
    is_cuda = True

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()


def put(array):
    return torch.as_tensor(array).clone().as_subclass(OnGpu)


def capture(call):
    _library.standin_begin_capture(STREAM)
    try:
        return call(), lambda: _library.standin_replay(STREAM)
    finally:
        _library.standin_end_capture(STREAM)


_READS = "item tolist numpy cpu nonzero __bool__ __int__ __index__ __float__ __array__"


class _NoReading(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if args and isinstance(args[0], OnGpu):
            assert func.__name__ not in _READS.split(), f"{func.__name__} would wait for the GPU"
        return func(*args, **kwargs or {})


@contextlib.contextmanager
def never_waiting():
    """Fails if torch or the library would wait for the GPU."""
    _library.standin_counts.restype = ctypes.POINTER(ctypes.c_int64)
    waits = _library.standin_counts()[3]
    with _NoReading():
        yield
    assert _library.standin_counts()[3] == waits


never_waiting_in_threads = never_waiting


def read(message):
    contents = ctypes.create_string_buffer(message[1])
    _library.standin_copy(contents, *message[:2])
    return contents.raw


def write(message, contents):
    assert len(contents) == message[1]
    _library.standin_copy(message[0], contents, len(contents))


importlib.import_module("lotcast._torch").device_bytes = lambda *message: message
