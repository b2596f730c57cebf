"""Calls that fail, take long or pause, for the tests to build on."""

import contextlib
import queue
import socket
import threading

import grpc
import numpy as np
import pytest
from rpc import request, spec

Code = grpc.StatusCode


def failure(code, call, *args, **options):
    """Returns the error of a call, which must fail with `code`."""
    with pytest.raises(grpc.RpcError) as caught:
        reply = call(*args, timeout=options.pop("timeout", 60), **options)
        if isinstance(reply, grpc.Call):
            list(reply)
    assert caught.value.code() == code, caught.value.details()
    return caught.value


def slow_request(planes=160, outputs=8000):
    """Planes of 64 KiB, with outputs that each read all of one: seconds of work by default."""
    size = 1 << 14
    reach = outputs // 2 * size
    window = {"kernel": [reach], "strides": [size], "pads_before": [reach - 1]}
    window["pads_after"] = window["pads_before"]
    return request(np.ones((1, planes, size), "float32"), spec(window=window))


class Feed:
    """The messages of a call, given one at a time. None ends them."""

    def __init__(self, *messages):
        self._queue = queue.SimpleQueue()
        self.send(*messages)

    def send(self, *messages):
        for message in messages:
            self._queue.put(message)

    def __iter__(self):
        return self

    def __next__(self):
        if (message := self._queue.get()) is None:
            raise StopIteration
        return message


class Relay:
    """Passes one connection on to a server, but only its first `limit` bytes."""

    def __init__(self, server, limit):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        host, port = server.address.split(":")
        self._sockets = [self._listener, socket.create_connection((host, int(port)))]
        threading.Thread(target=self._serve, args=[limit], daemon=True).start()

    def _serve(self, limit):
        self._sockets.append(self._listener.accept()[0])
        _, server, caller = self._sockets
        threading.Thread(target=self._copy, args=[server, caller, 1 << 60], daemon=True).start()
        self._copy(caller, server, limit)

    @staticmethod
    def _copy(source, target, limit):
        with contextlib.suppress(OSError):
            while limit > 0 and (data := source.recv(min(limit, 1 << 16))):
                target.sendall(data)
                limit -= len(data)

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
