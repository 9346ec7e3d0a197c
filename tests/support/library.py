"""Calls a compiled shared library as a C program does."""

import ctypes
from pathlib import Path

import numpy as np

OK, CHECK_FAILED, BAD_ARGUMENT, OUT_OF_MEMORY, DEVICE_FAILED, UNSUPPORTED_PROCESSOR, FILE_FAILED = range(7)


def in_c(argument):
    if isinstance(argument, Model):
        return argument.handle
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    if isinstance(argument, str | Path):
        return str(argument).encode()
    return {int: ctypes.c_int64, float: ctypes.c_double}.get(type(argument), lambda same: same)(argument)


class Model:
    """`model.forward(3, x, y)` is `net_forward(model, 3, x, y)`, and gives the status."""

    def __init__(self, path, prefix, maker="create", *arguments, status=OK):
        self.library, self.prefix, self.handle = ctypes.CDLL(Path(path).resolve()), prefix, ctypes.c_void_p()
        made = self.function(maker)(ctypes.byref(self.handle), *map(in_c, arguments))
        assert made == status, self.error()

    def function(self, name):
        function = self.library[f"{self.prefix}_{name}"]
        function.restype = ctypes.c_char_p if name in ("error", "processor", "status_message") else ctypes.c_int
        return function

    def __getattr__(self, name):
        return lambda *arguments: self.function(name)(self.handle, *map(in_c, arguments))

    def error(self):
        return self.function("error")(self.handle).decode()

    def state(self, name, shape, dtype=np.float32):
        value = np.empty(shape, dtype)
        assert self.get_state(name, value, value.nbytes) == OK, self.error()
        return value
