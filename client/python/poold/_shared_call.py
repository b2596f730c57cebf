"""A Pool or PoolBatch call whose tensors lie in shared memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import grpc

from poold import _codec
from poold._arena import Arena, Region
from poold._codec import Job
from poold._errors import BusyError, PooldError, TooLargeError, UnavailableError
from poold._transport import Transport
from poold._types import Array, Outcome, Result
from poold._wire import Pieces


async def handle_of(region: Region, arena: Arena, transport: Transport) -> str:
    """Registers the region if the server does not know it."""
    while (handle := region.handle) is None:
        try:
            await transport.run_blocking(region.register)
        except TooLargeError as refusal:
            # Regions that were only kept for reuse may be what fills the server.
            if any(kept is not region for kept in arena.release()):
                raise BusyError(str(refusal)) from None
            raise
    return handle


@dataclass
class SharedCall:
    arena: Arena
    jobs: list[Job]
    # Of the jobs whose results go to shared memory.
    output_shapes: dict[Job, tuple[int, ...]]
    batch: bool
    max_message_bytes: int

    async def attempt(self, transport: Transport, timeout: float) -> list[Outcome]:
        outputs = {
            job: [self.arena.allocate(shape, dtype)[0] for dtype in job.output_types()]
            for job, shape in self.output_shapes.items()
        }
        requests = [await self._encode(job, outputs.get(job, ()), transport) for job in self.jobs]
        message = _codec.encode_batch(requests) if self.batch else requests[0]
        request = _codec.join(*message, self.max_message_bytes)
        try:
            wire = await transport.call("PoolBatch" if self.batch else "Pool", request, timeout)
        except BaseException as failure:
            for arrays in outputs.values():
                for array in arrays:
                    self.arena.retire(array)
            if isinstance(failure, grpc.RpcError) and failure.code() == grpc.StatusCode.NOT_FOUND:
                raise await self._handles_lost(transport, failure.details()) from None
            raise

        outcomes: list[Outcome] = []
        replies = _codec.decode_batch(wire, len(self.jobs)) if self.batch else [(0, len(wire))]
        for job, reply in zip(self.jobs, replies, strict=True):
            if not isinstance(reply, PooldError):
                outcomes.append(
                    Result(*outputs[job]) if job in outputs else job.decode(wire, reply)
                )
            elif reply.code == grpc.StatusCode.NOT_FOUND:
                raise await self._handles_lost(transport, str(reply))
            else:
                outcomes.append(reply)
        return outcomes

    async def _encode(
        self, job: Job, outputs: Iterable[Array], transport: Transport
    ) -> tuple[Pieces, int]:
        destinations = zip(("y_destination", "indices_destination"), outputs, strict=False)
        spans = {}
        for field, array in (*job.inputs().items(), *destinations):
            if place := self.arena.find(array):
                region, offset = place
                handle = await handle_of(region, self.arena, transport)
                spans[field] = {"handle": handle, "offset": offset, "length": array.nbytes}
        return job.encode(spans)

    async def _handles_lost(self, transport: Transport, message: str) -> UnavailableError:
        """A restarted server has forgotten the regions; the next attempt registers them again."""
        await transport.run_blocking(self.arena.forget_lost_handles)
        return UnavailableError(f"{message}; shm_socket must belong to {transport.address}")
