"""Counts up a word for as long as the profiler's process runs.

It is machine code because no Python thread runs while another holds the interpreter, which the garbage
collector does for seconds after a large library has been planned.
"""

import ctypes
import sys
import threading

import numpy as np
from numpy.typing import NDArray

from instrumenter.hosts.machine_code import address_of

_PERIOD_MS = 10  # also the longest that `stop` waits
_STOPS_WITHIN_S = 5

if sys.platform == "win32":
    _SLEEP, _PERIOD, _TAKE_ARGUMENT = ctypes.WinDLL("kernel32").Sleep, _PERIOD_MS, "4889cb"
else:
    _SLEEP, _PERIOD, _TAKE_ARGUMENT = ctypes.CDLL(None).usleep, 1000 * _PERIOD_MS, "4889fb"

_LOOP = bytes.fromhex(
    "53 57 4883ec28"  # push rbx; push rdi; sub rsp, 40
    f"{_TAKE_ARGUMENT}"  # mov rbx, orders
    "488b03 48ff00"  # again: mov rax, orders.word; inc qword [rax]
    "488b7b08 4889f9 ff5310"  # mov rdi, orders.period; mov rcx, rdi; call orders.sleep
    "48837b1800 74e9"  # cmp orders.is_stopped, 0; je again
    "4883c428 5f 5b c3"  # add rsp, 40; pop rdi; pop rbx; ret
)


class _Orders(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("word", "period", "sleep", "is_stopped")]


class Pulse:
    def __init__(self, word: NDArray[np.int64]) -> None:
        self._word = word  # keeps its memory mapped
        self._orders = _Orders(word.ctypes.data, _PERIOD, ctypes.cast(_SLEEP, ctypes.c_void_p).value)
        self._loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address_of(_LOOP))
        self._thread = threading.Thread(target=self._run, name="pulse", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits for the thread, which keeps the word's memory mapped for as long as it runs."""
        self._orders.is_stopped = True
        if self._thread.is_alive():
            self._thread.join(_STOPS_WITHIN_S)

    def _run(self) -> None:
        self._loop(ctypes.addressof(self._orders))
