"""One gRPC channel, blocking or on asyncio: all that differs between the two clients.

Both have coroutines for methods, so that the logic above them is written once. Those of the
blocking one never suspend, and `finish` runs them without an event loop.
"""

import asyncio
import itertools
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import grpc

from poold._codec import StreamCodec
from poold._errors import InvalidArgumentError, UnavailableError
from poold._types import FilePath, Tls

T = TypeVar("T")

_SERVICE = "/poold.v1.PoolingService/"
_UNARY_METHODS = ("Pool", "PoolBatch", "InferShape", "GetServerInfo")
_SIZE_HINT_HEADER = "poold-request-bytes"
_LARGEST_STREAM_REPLY = 2 << 20
_CHANNEL_OPTIONS = {
    "grpc.lb_policy_name": "round_robin",
    # gRPC's own retries give up on large requests.
    "grpc.enable_retries": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.keepalive_time_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    # A restarted or new replica should get calls within moments.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
}


def finish(call: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that awaits nothing but a BlockingTransport."""
    try:
        call.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking call was suspended")


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    if (tls.cert_file is None) != (tls.key_file is None):
        raise InvalidArgumentError("give both cert_file and key_file, or neither")

    def read(path: FilePath | None) -> bytes | None:
        return None if path is None else Path(path).read_bytes()

    ca, key, cert = read(tls.ca_file), read(tls.key_file), read(tls.cert_file)
    # gRPC would report a bad file only as a failure to connect.
    check = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.ca_file is not None:
            problem = f"ca_file {tls.ca_file} holds no PEM certificate"
            check.load_verify_locations(tls.ca_file)
        if tls.cert_file is not None:
            problem = (
                f"cert_file {tls.cert_file} and key_file {tls.key_file} are not "
                "a PEM certificate and its unencrypted key"
            )
            check.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except ssl.SSLError as error:
        raise InvalidArgumentError(problem) from error
    return grpc.ssl_channel_credentials(ca, key, cert)


class Transport(ABC):
    """Calls the servers that `address` resolves to. Failed calls raise grpc.RpcError."""

    def __init__(self, address: str, tls: Tls | None, max_message_bytes: int) -> None:
        self.address = address
        self._credentials = tls and _credentials(tls)
        limit = min(max(max_message_bytes, _LARGEST_STREAM_REPLY), 2**31 - 1)
        self._options = {**_CHANNEL_OPTIONS, "grpc.max_receive_message_length": limit}
        if tls and tls.server_name:
            self._options["grpc.ssl_target_name_override"] = tls.server_name
        self._channel: Any = None

    def _open(self, api: Any) -> None:
        options = list(self._options.items())
        if self._credentials:
            self._channel = api.secure_channel(self.address, self._credentials, options)
        else:
            self._channel = api.insecure_channel(self.address, options)
        self._unary = {name: self._channel.unary_unary(_SERVICE + name) for name in _UNARY_METHODS}
        self._stream = self._channel.stream_stream(_SERVICE + "PoolStream")

    def _start(self, method: str, request: bytes, timeout: float | None) -> Any:
        hint = ((_SIZE_HINT_HEADER, str(len(request))),)
        return self._unary[method](request, timeout=timeout, metadata=hint)

    @abstractmethod
    async def call(self, method: str, request: bytes, timeout: float | None) -> bytes: ...

    @abstractmethod
    async def stream(self, codec: StreamCodec, timeout: float | None) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @staticmethod
    @abstractmethod
    async def sleep(seconds: float) -> None: ...

    @staticmethod
    @abstractmethod
    async def run_blocking(function: Callable[[], None]) -> None: ...


class BlockingTransport(Transport):
    def __init__(self, address: str, tls: Tls | None, max_message_bytes: int) -> None:
        super().__init__(address, tls, max_message_bytes)
        self._open(grpc)

    async def call(self, method: str, request: bytes, timeout: float | None) -> bytes:
        reply: bytes = self._start(method, request, timeout)
        return reply

    async def stream(self, codec: StreamCodec, timeout: float | None) -> None:
        call = self._stream(itertools.chain([codec.start], codec.chunks()), timeout=timeout)
        try:
            for reply in call:
                codec.take(reply)
        finally:
            call.cancel()

    async def close(self) -> None:
        self._channel.close()

    @staticmethod
    async def sleep(seconds: float) -> None:
        time.sleep(seconds)

    @staticmethod
    async def run_blocking(function: Callable[[], None]) -> None:
        function()


class AsyncioTransport(Transport):
    """Opens its channel at the first call, because a channel belongs to the loop that made it."""

    async def call(self, method: str, request: bytes, timeout: float | None) -> bytes:
        if self._channel is None:
            self._open(grpc.aio)
        reply: bytes = await self._start(method, request, timeout)
        return reply

    async def stream(self, codec: StreamCodec, timeout: float | None) -> None:
        if self._channel is None:
            self._open(grpc.aio)
        call = self._stream(timeout=timeout)
        accepted = asyncio.Event()

        async def write() -> None:
            # The reader reports how the call ended.
            with suppress(grpc.RpcError, grpc.aio.InternalError, asyncio.InvalidStateError):
                await call.write(codec.start)
                await accepted.wait()
                for chunk in codec.chunks():
                    await call.write(chunk)
                await call.done_writing()

        writer = asyncio.create_task(write())
        try:
            async for reply in call:
                accepted.set()
                codec.take(reply)
        except grpc.RpcError as error:
            # grpc.aio puts this in place of the real status if a write is first to fail.
            if error.code() == grpc.StatusCode.INTERNAL and "from Core" in error.details():
                raise UnavailableError(f"{self.address}: the stream was cut") from error
            raise
        finally:
            call.cancel()
            writer.cancel()

    async def close(self) -> None:
        if self._channel is not None:
            await self._channel.close()

    @staticmethod
    async def sleep(seconds: float) -> None:
        await asyncio.sleep(seconds)

    @staticmethod
    async def run_blocking(function: Callable[[], None]) -> None:
        await asyncio.to_thread(function)
