"""The two clients: thin faces, one blocking and one for asyncio, on the same Calls."""

from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, ClassVar, Generic

from numpy.typing import ArrayLike, DTypeLike

from poold._calls import Calls
from poold._codec import Job
from poold._errors import InvalidArgumentError
from poold._servers import Servers, split_address
from poold._torch_style import (
    AdaptiveAvgPool,
    AdaptiveMaxPool,
    AvgPool,
    LpPool,
    MaxPool,
    MaxUnpool,
    One,
    Two,
)
from poold._transport import AsyncioTransport, BlockingTransport, Transport, finish
from poold._types import (
    Array,
    FilePath,
    InferredShape,
    Outcome,
    Request,
    Result,
    ServerInfo,
    Spec,
    Tls,
)


class _Base(Generic[One, Two]):
    _TRANSPORT: ClassVar[type[Transport]]

    def __init__(
        self,
        address: str | Sequence[str] = "127.0.0.1:50051",
        *,
        timeout: float | None = 60.0,
        max_attempts: int = 8,
        max_message_bytes: int = 256 << 20,
        tls: Tls | None = None,
        shm_socket: FilePath | None = None,
    ) -> None:
        """Does not wait for a connection.

        Args:
            address: "host:port", "unix:PATH", or several, in a list or with commas between.
                Calls go round robin over all the servers that these resolve to.
            timeout: Seconds for a call that sets none, retries included; an input over 256 MiB
                gets more in proportion. None means no limit.
            max_attempts: Tries per call while the servers are unavailable or busy.
            max_message_bytes: Should match the server's --max-message-size.
            tls: Turns TLS on.
            shm_socket: The server's --shm-socket, for `allocate_shared`.
        """
        if tls is not None and not isinstance(tls, Tls):
            raise InvalidArgumentError(f"tls is {tls!r}; give poold.Tls(...) or None")
        targets = split_address(address)
        transports = [self._TRANSPORT(to, tls, max_message_bytes) for to in targets]
        self._calls = Calls(
            Servers(transports, max_attempts), timeout, max_message_bytes, shm_socket
        )

        d1, d2, d3 = ((self._calls, self._deliver, axes) for axes in (1, 2, 3))
        self.max_pool1d = MaxPool[One, Two](*d1)
        self.max_pool2d = MaxPool[One, Two](*d2)
        self.max_pool3d = MaxPool[One, Two](*d3)
        self.avg_pool1d = AvgPool[One](*d1)
        self.avg_pool2d = AvgPool[One](*d2)
        self.avg_pool3d = AvgPool[One](*d3)
        self.lp_pool1d = LpPool[One](*d1)
        self.lp_pool2d = LpPool[One](*d2)
        self.lp_pool3d = LpPool[One](*d3)
        self.adaptive_max_pool1d = AdaptiveMaxPool[One, Two](*d1)
        self.adaptive_max_pool2d = AdaptiveMaxPool[One, Two](*d2)
        self.adaptive_max_pool3d = AdaptiveMaxPool[One, Two](*d3)
        self.adaptive_avg_pool1d = AdaptiveAvgPool[One](*d1)
        self.adaptive_avg_pool2d = AdaptiveAvgPool[One](*d2)
        self.adaptive_avg_pool3d = AdaptiveAvgPool[One](*d3)
        self.max_unpool1d = MaxUnpool[One](*d1)
        self.max_unpool2d = MaxUnpool[One](*d2)
        self.max_unpool3d = MaxUnpool[One](*d3)

    @staticmethod
    def _deliver(call: Coroutine[Any, Any, Any]) -> Any:
        """Returns what a PyTorch-style function returns for `call`."""
        return call


class Client(_Base[Array, tuple[Array, Array]]):
    """A blocking, thread-safe client. Failed calls raise a PooldError."""

    _TRANSPORT = BlockingTransport

    _deliver = staticmethod(finish)

    def pool(
        self,
        x: ArrayLike,
        spec: Spec,
        *,
        indices: ArrayLike | None = None,
        grad: ArrayLike | None = None,
        timeout: float | None = None,
    ) -> Result:
        """Pools `x`, as a stream if it is large. max_unpool takes `indices`, max_grad `grad`."""
        return finish(self._calls.pool(Job(x, spec, indices, grad), timeout))

    def pool_batch(
        self, requests: Iterable[Request], *, timeout: float | None = None
    ) -> list[Outcome]:
        """Returns a Result or a PooldError per request, in order: the fast way for small ones."""
        return finish(self._calls.pool_batch(requests, timeout))

    def infer_shape(
        self,
        shape: Sequence[int],
        spec: Spec,
        dtype: DTypeLike = "float32",
        *,
        timeout: float | None = None,
    ) -> InferredShape:
        """Checks `spec` against an input of this shape and type, and sends no data."""
        return finish(self._calls.infer_shape(spec, shape, dtype, timeout))

    def server_info(self, *, timeout: float | None = None) -> ServerInfo:
        return finish(self._calls.server_info(timeout))

    def allocate_shared(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        """Returns an uninitialized array that calls need not send. Their results are shared too."""
        return finish(self._calls.allocate_shared(shape, dtype))

    def close(self) -> None:
        """Ends the connections and the open calls. Arrays stay valid."""
        finish(self._calls.close())

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_Base[Coroutine[Any, Any, Array], Coroutine[Any, Any, tuple[Array, Array]]]):
    """Client for one asyncio event loop: the same methods, awaited."""

    _TRANSPORT = AsyncioTransport

    async def pool(
        self,
        x: ArrayLike,
        spec: Spec,
        *,
        indices: ArrayLike | None = None,
        grad: ArrayLike | None = None,
        timeout: float | None = None,
    ) -> Result:
        return await self._calls.pool(Job(x, spec, indices, grad), timeout)

    async def pool_batch(
        self, requests: Iterable[Request], *, timeout: float | None = None
    ) -> list[Outcome]:
        return await self._calls.pool_batch(requests, timeout)

    async def infer_shape(
        self,
        shape: Sequence[int],
        spec: Spec,
        dtype: DTypeLike = "float32",
        *,
        timeout: float | None = None,
    ) -> InferredShape:
        return await self._calls.infer_shape(spec, shape, dtype, timeout)

    async def server_info(self, *, timeout: float | None = None) -> ServerInfo:
        return await self._calls.server_info(timeout)

    async def allocate_shared(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Array:
        return await self._calls.allocate_shared(shape, dtype)

    async def close(self) -> None:
        await self._calls.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
