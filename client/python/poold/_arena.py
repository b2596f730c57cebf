"""The memory that a client shares with its server: regions, and arrays carved from them."""

import ctypes
import math
import mmap
import os
import socket
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from grpc import StatusCode

from poold import _errors
from poold._errors import InvalidArgumentError, UnavailableError
from poold._types import Array
from poold._wire import Range

_SMALLEST_REGION = 32 << 20
_BLOCK_ALIGNMENT = 64
_KEPT_REGIONS = 4
_REGISTRATION_TIMEOUT = 5.0
_MFD_CLOEXEC, _MFD_ALLOW_SEALING, _F_ADD_SEALS, _F_SEAL_SHRINK = 1, 2, 1033, 2


def _unshrinkable_memfd() -> int:
    """Calls the C library, because conda's builds of Python have no os.memfd_create."""
    libc = ctypes.CDLL(None, use_errno=True)
    memfd: int = libc.memfd_create(b"poold", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if memfd < 0 or libc.fcntl(memfd, _F_ADD_SEALS, _F_SEAL_SHRINK) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return memfd


def _address(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Region:
    """A sealed memfd. It lives as long as any array in it."""

    def __init__(self, size: int, socket_path: str) -> None:
        self.handle: str | None = None
        self._socket_path = socket_path
        self._connection: socket.socket | None = None
        self._registering = threading.Lock()
        self._memfd = _unshrinkable_memfd()
        weakref.finalize(self, os.close, self._memfd)
        os.ftruncate(self._memfd, size)
        self._memory = mmap.mmap(self._memfd, size)
        self._start = _address(np.frombuffer(self._memory, np.uint8))
        self._size = size
        self._gaps: list[Range] = [(0, size)]
        # Filled by finalizers, which may run anywhere and so must take no lock.
        self._freed: deque[Range] = deque()
        self._retired: set[int] = set()

    def take(self, size: int) -> Array | None:
        """Returns a block that is free again once no array views it. Needs the arena's lock."""
        self._merge_freed()
        # First fit, so that the same pages are used again.
        for i, (begin, end) in enumerate(self._gaps):
            if end - begin >= size:
                self._gaps[i : i + 1] = [(begin + size, end)] if begin + size < end else []
                block = np.frombuffer(self._memory, np.uint8, size, begin)
                weakref.finalize(block, self._give_back, (begin, begin + size))
                return block
        return None

    def _give_back(self, block: Range) -> None:
        if block[0] not in self._retired:
            self._freed.append(block)

    def _merge_freed(self) -> None:
        freed = [self._freed.pop() for _ in range(len(self._freed))]
        if not freed:
            return
        gaps: list[Range] = []
        for begin, end in sorted(self._gaps + freed):
            gaps.append((gaps.pop()[0] if gaps and gaps[-1][1] == begin else begin, end))
        self._gaps = gaps

    def retire(self, offset: int) -> None:
        """Never hands out that block again, because the server may still write to it."""
        self._retired.add(offset)

    def offset_of(self, address: int) -> int | None:
        return address - self._start if 0 <= address - self._start < self._size else None

    def register(self) -> None:
        """Gets a handle, unless there is one. Blocks."""
        with self._registering:
            if self.handle is not None:
                return
            connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
            try:
                handle = self._offer(connection)
            except BaseException:
                connection.close()
                raise
            connection.setblocking(False)
            self._disconnect = weakref.finalize(self, connection.close)
            self._connection, self.handle = connection, handle

    def _offer(self, connection: socket.socket) -> str:
        where = f"shm_socket {self._socket_path}"
        try:
            connection.settimeout(_REGISTRATION_TIMEOUT)
            connection.connect(self._socket_path)
            socket.send_fds(connection, [b"\0"], [self._memfd])
            with connection.makefile(errors="replace") as lines:
                line = lines.readline(4096)
        except PermissionError as error:
            advice = f"{where}: {error}; see the server's --shm-socket-mode"
            raise _errors.from_code(StatusCode.PERMISSION_DENIED, advice) from None
        except OSError as error:
            raise UnavailableError(f"{where}: {error}") from None
        match line.rstrip("\n").split(" ", 2):
            case ["OK", handle]:
                return handle
            case ["ERROR", number, message] if number.isdecimal():
                raise _errors.from_number(int(number), message)
        raise UnavailableError(f"{where} answered {line!r}; is it the server's --shm-socket?")

    def forget_lost_handle(self) -> None:
        """Drops the handle if the server that gave it has gone."""
        with self._registering:
            if self._connection is None:
                return
            try:
                self._connection.recv(1)
            except BlockingIOError:
                return
            except ConnectionError:
                pass
            self._disconnect()
            self._connection = self.handle = None


class Arena:
    """Thread-safe. Arrays may outlive it."""

    def __init__(self, socket_path: str) -> None:
        self._socket_path = socket_path
        self._lock = threading.Lock()
        self._regions: list[weakref.ref[Region]] = []
        # The latest regions outlive their arrays, to be used again.
        self._kept: deque[Region] = deque(maxlen=_KEPT_REGIONS)

    def _live_regions(self) -> list[Region]:
        return [region for ref in self._regions if (region := ref()) is not None]

    def allocate(self, shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[Array, Region]:
        if any(extent < 0 for extent in shape):
            raise InvalidArgumentError(f"shape is {shape}; no size may be negative")
        size = max(math.prod(shape) * dtype.itemsize, 1)
        size += -size % _BLOCK_ALIGNMENT
        with self._lock:
            regions = self._live_regions()
            for region in regions:
                if (block := region.take(size)) is not None:
                    break
            else:
                region = Region(max(size, _SMALLEST_REGION), self._socket_path)
                self._regions = [weakref.ref(each) for each in (*regions, region)]
                self._kept.append(region)
                block = region.take(size)
        return np.ndarray(shape, dtype, block), region

    def find(self, array: Array) -> tuple[Region, int] | None:
        """Returns the region and offset of an array that the server can use where it is."""
        flags = array.flags
        if not (array.size and flags.c_contiguous and flags.aligned and array.dtype.isnative):
            return None
        address = _address(array)
        for region in self._live_regions():
            if (offset := region.offset_of(address)) is not None:
                return region, offset
        return None

    def retire(self, array: Array) -> None:
        if place := self.find(array):
            place[0].retire(place[1])

    def forget_lost_handles(self) -> None:
        for region in self._live_regions():
            region.forget_lost_handle()

    def release(self) -> list[Region]:
        """Lets every region end with its last array. Returns those that were kept."""
        with self._lock:
            kept = list(self._kept)
            self._kept.clear()
        return kept
