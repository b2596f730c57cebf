"""How a request travels: in one message, in a batch, as a stream or through shared memory."""

import math
import os
import time
from collections.abc import Awaitable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from poold import _codec, _schema
from poold._arena import Arena
from poold._codec import Job, StreamCodec
from poold._errors import InvalidArgumentError, PooldError, TooLargeError
from poold._servers import Servers
from poold._shared_call import SharedCall, handle_of
from poold._transport import Transport
from poold._types import (
    Array,
    FilePath,
    InferredShape,
    Outcome,
    Request,
    Result,
    ServerInfo,
    Spec,
    integers,
)

_STREAMING_OPS = ("max", "average", "lp")
# From here on a stream is faster than one message, whose copies no longer fit in reused memory.
_STREAM_FROM_BYTES = 16 << 20
_STREAM_CHUNK_BYTES = 1 << 20
_BYTES_PER_DEFAULT_TIMEOUT = 256 << 20
_MAX_BATCH_ITEMS = 4096
_CACHED_SHAPES = 1024


class Calls:
    """The logic of both clients."""

    def __init__(
        self,
        servers: Servers,
        timeout: float | None,
        max_message_bytes: int,
        shm_socket: FilePath | None,
    ) -> None:
        self._servers = servers
        self._timeout = math.inf if timeout is None else timeout
        self._max_message_bytes = max_message_bytes
        self._shapes: dict[tuple[Spec, np.dtype[Any], tuple[int, ...]], tuple[int, ...]] = {}
        self._arena = None if shm_socket is None else Arena(os.fspath(shm_socket))

    async def close(self) -> None:
        await self._servers.close()
        if self._arena:
            self._arena.release()

    def _deadline(self, timeout: float | None, input_bytes: int = 0) -> float:
        if timeout is None:
            timeout = self._timeout * max(1, input_bytes / _BYTES_PER_DEFAULT_TIMEOUT)
        return time.monotonic() + timeout

    def _call(self, method: str, request: bytes, deadline: float) -> Awaitable[bytes]:
        return self._servers.retry(lambda to, left: to.call(method, request, left), deadline)

    async def server_info(self, timeout: float | None) -> ServerInfo:
        return _server_info(await self._call("GetServerInfo", b"", self._deadline(timeout)))

    async def infer_shape(
        self, spec: Spec, shape: Sequence[int], dtype: DTypeLike, timeout: float | None
    ) -> InferredShape:
        return await self._infer_shape(spec, shape, np.dtype(dtype), self._deadline(timeout))

    async def _infer_shape(
        self, spec: Spec, shape: Sequence[int], dtype: np.dtype[Any], deadline: float
    ) -> InferredShape:
        request = _schema.shape_request(spec, dtype, shape).SerializeToString()
        wire = await self._call("InferShape", request, deadline)
        reply = _schema.message("InferShapeResponse").FromString(wire)
        return InferredShape(*(tuple(getattr(reply, name)) for name in InferredShape._fields))

    def pool(self, job: Job, timeout: float | None) -> Coroutine[Any, Any, Result]:
        return self._pool(job, self._deadline(timeout, job.x.nbytes))

    async def _pool(self, job: Job, deadline: float) -> Result:
        if self._is_shared(job):
            first, second = self._pool_shared, None
        elif job.spec.op not in _STREAMING_OPS or job.others:
            first, second = self._pool_whole, None
        elif job.x.nbytes < _STREAM_FROM_BYTES:
            first, second = self._pool_whole, self._pool_streaming
        else:
            first, second = self._pool_streaming, self._pool_whole
        try:
            return await first(job, deadline)
        except TooLargeError as refusal:
            if second is None:
                raise
            reason = str(refusal)
        try:
            return await second(job, deadline)
        except TooLargeError as refusal:
            raise TooLargeError(
                f"it fits neither whole nor streamed: {reason}; {refusal}"
            ) from None

    async def _pool_whole(self, job: Job, deadline: float) -> Result:
        request = _codec.join(*job.encode(), self._max_message_bytes)
        wire = await self._call("Pool", request, deadline)
        return job.decode(wire, (0, len(wire)))

    async def _pool_streaming(self, job: Job, deadline: float) -> Result:
        async def attempt(transport: Transport, timeout: float) -> Result:
            started = time.monotonic()
            info = _server_info(await transport.call("GetServerInfo", b"", timeout))
            limit = min(info.max_message_bytes, self._max_message_bytes)
            codec = StreamCodec(job, min(_STREAM_CHUNK_BYTES, limit // 2))
            await transport.stream(codec, timeout - (time.monotonic() - started))
            return codec.result()

        return await self._servers.retry(attempt, deadline)

    async def pool_batch(self, requests: Iterable[Request], timeout: float | None) -> list[Outcome]:
        prepared = [_prepare(request) for request in requests]
        jobs = [job for job in prepared if isinstance(job, Job)]
        deadline = self._deadline(timeout, sum(job.x.nbytes for job in jobs))
        outcomes: list[Outcome] = []
        for first in range(0, len(jobs), _MAX_BATCH_ITEMS):
            outcomes += await self._pool_many(jobs[first : first + _MAX_BATCH_ITEMS], deadline)
        answers = iter(outcomes)
        return [next(answers) if isinstance(job, Job) else job for job in prepared]

    async def _pool_many(self, jobs: list[Job], deadline: float) -> list[Outcome]:
        """Halves a batch until it fits. A request that is too large even then travels alone."""
        try:
            if any(map(self._is_shared, jobs)):
                outcomes = await self._send_shared(jobs, deadline, batch=True)
            else:
                batch = _codec.encode_batch([job.encode() for job in jobs])
                request = _codec.join(*batch, self._max_message_bytes)
                wire = await self._call("PoolBatch", request, deadline)
                outcomes = [
                    reply if isinstance(reply, PooldError) else job.decode(wire, reply)
                    for job, reply in zip(jobs, _codec.decode_batch(wire, len(jobs)), strict=True)
                ]
        except TooLargeError as refusal:
            outcomes = [refusal]
        if len(outcomes) < len(jobs):
            half = len(jobs) // 2
            front = await self._pool_many(jobs[:half], deadline)
            return front + await self._pool_many(jobs[half:], deadline)
        for i, outcome in enumerate(outcomes):
            if isinstance(outcome, TooLargeError):
                try:
                    outcomes[i] = await self._pool(jobs[i], deadline)
                except (InvalidArgumentError, TooLargeError) as error:
                    outcomes[i] = error
        return outcomes

    async def allocate_shared(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        if (arena := self._arena) is None:
            raise InvalidArgumentError("shm_socket is not set; give it the server's --shm-socket")
        dtype = _codec.little_endian(np.dtype(dtype))
        _schema.data_type("the array", dtype)
        sizes = integers("shape", shape)
        array, region = arena.allocate([sizes] if isinstance(sizes, int) else sizes, dtype)
        await self._servers.retry(lambda to, _: handle_of(region, arena, to), self._deadline(None))
        return array

    def _is_shared(self, job: Job) -> bool:
        return self._arena is not None and any(map(self._arena.find, job.inputs().values()))

    async def _pool_shared(self, job: Job, deadline: float) -> Result:
        (outcome,) = await self._send_shared([job], deadline, batch=False)
        if isinstance(outcome, PooldError):
            raise outcome
        return outcome

    async def _output_shape(self, job: Job, deadline: float) -> tuple[int, ...]:
        key = job.spec, job.dtype, job.x.shape
        if (shape := self._shapes.get(key)) is None:
            shape = (await self._infer_shape(job.spec, job.x.shape, job.dtype, deadline)).shape
            if len(self._shapes) >= _CACHED_SHAPES:
                self._shapes.clear()
            self._shapes[key] = shape
        return shape

    async def _send_shared(self, jobs: list[Job], deadline: float, *, batch: bool) -> list[Outcome]:
        """Sends jobs in one call. Those with an input in shared memory get their results there."""
        assert self._arena
        shapes = {}
        for job in filter(self._is_shared, jobs):
            with suppress(InvalidArgumentError):  # the call refuses this request alone
                shapes[job] = await self._output_shape(job, deadline)
        call = SharedCall(self._arena, jobs, shapes, batch, self._max_message_bytes)
        return await self._servers.retry(call.attempt, deadline)


def _server_info(wire: bytes) -> ServerInfo:
    reply = _schema.message("GetServerInfoResponse").FromString(wire)
    return ServerInfo(*(getattr(reply, name) for name in ServerInfo._fields))


def _prepare(request: Request) -> Job | PooldError:
    try:
        job = Job(*Request(*request))
        job.encode()  # checks the types of the other inputs
    except InvalidArgumentError as error:
        return error
    return job
