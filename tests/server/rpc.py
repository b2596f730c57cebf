"""A plain gRPC client of poold that shares no code with the client libraries."""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from numpy.typing import NDArray

Array = NDArray[Any]

KIB = 1 << 10
MIB = 1 << 20
SERVICE = "poold.v1.PoolingService"
DTYPES = {"float16": 1, "float32": 3, "float64": 4, "int8": 5, "uint8": 6, "int32": 9, "int64": 10}


def _load_messages() -> Any:
    command = ["protoc", "-I.", "-o/dev/stdout"]
    command += ["poold/v1/pooling.proto", "grpc/health/v1/health.proto"]
    described = subprocess.check_output(command, cwd=Path(__file__).parents[2] / "proto")
    files = descriptor_pb2.FileDescriptorSet.FromString(described).file
    return {name.split(".")[-1]: cls for name, cls in message_factory.GetMessages(files).items()}


MESSAGES = _load_messages()


def message(name: str, **fields: Any) -> Any:
    return MESSAGES[name](**fields)


def spec(op: str = "MAX", layout: str = "FIRST", **fields: Any) -> dict[str, Any]:
    return {"op": f"OPERATION_{op}", "layout": f"LAYOUT_CHANNELS_{layout}", **fields}


HALVE = spec(window={"kernel": [2, 2], "strides": [2, 2]})
COPY = spec(window={"kernel": [1, 1]})


def halved(x: Array) -> Array:
    """What HALVE gives, for even sizes."""
    rows = np.maximum(x[:, :, ::2], x[:, :, 1::2])
    result: Array = np.maximum(rows[..., ::2], rows[..., 1::2])
    return result


def image(size: int, seed: int = 0) -> Array:
    """A float32 plane of `size` bytes, a multiple of 512."""
    return np.random.default_rng(seed).random((1, 1, size // 256, 64), dtype=np.float32)


def tensor(x: Array) -> dict[str, Any]:
    return {"dtype": DTYPES[x.dtype.name], "shape": x.shape, "data": x.tobytes()}


def array(sent: Any) -> Array:
    name = next(name for name, number in DTYPES.items() if number == sent.dtype)
    return np.frombuffer(sent.data, name).reshape(sent.shape)


def request(x: Array, pooling: dict[str, Any] = HALVE, **fields: Any) -> Any:
    return message("PoolRequest", spec=pooling, x=tensor(x), **fields)


def stream_start(pooling: dict[str, Any], shape: Sequence[int], dtype: str = "float32") -> Any:
    start = {"spec": pooling, "dtype": DTYPES[dtype], "shape": shape}
    return message("PoolStreamRequest", start=start)


def stream_of(x: Array, pooling: dict[str, Any] = HALVE, cuts: Iterable[int] = ()) -> Iterator[Any]:
    """The messages of a stream, cut at these byte offsets or else every 256 KiB."""
    yield stream_start(pooling, x.shape, x.dtype.name)
    data = x.tobytes()
    edges = [0, *(sorted(cuts) or range(256 * KIB, len(data), 256 * KIB)), len(data)]
    for begin, end in zip(edges, edges[1:], strict=False):
        yield message("PoolStreamRequest", data=data[begin:end])


def hint(size: object) -> list[tuple[str, str]]:
    return [("poold-request-bytes", str(size))]


def pushback(error: Any) -> int | None:
    """The server's retry hint, in milliseconds."""
    value = dict(error.trailing_metadata()).get("grpc-retry-pushback-ms")
    return None if value is None else int(value)


def _serialize(sent: Any) -> Any:
    return sent if isinstance(sent, bytes) else sent.SerializeToString()


class Connection:
    """One connection of its own. A request may be a message or its bytes."""

    def __init__(self, address: str, credentials: Any = None) -> None:
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
            # A fixed window, so that a reply that nobody reads stays with the server.
            ("grpc.http2.bdp_probe", 0),
        ]
        self.channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        self.pool = self.method("Pool")
        self.batch = self.method("PoolBatch")
        self.stream = self.method("PoolStream", "stream_stream")

    def method(self, name: str, kind: str = "unary_unary") -> Any:
        """Any `kind` of call may be made of any method, to pause within it."""
        health = name in ("Check", "Watch")
        path = f"/{'grpc.health.v1.Health' if health else SERVICE}/{name}"
        reply = MESSAGES["HealthCheckResponse" if health else f"{name}Response"]
        return getattr(self.channel, kind)(path, _serialize, reply.FromString)

    def serving(self, service: str = SERVICE) -> bool:
        reply = self.method("Check")(message("HealthCheckRequest", service=service), timeout=30)
        return bool(reply.status == reply.SERVING)

    def pools_rightly(self, size: int = 4 * KIB, **options: Any) -> bool:
        x = image(size)
        return np.array_equal(array(self.pool(request(x), timeout=60, **options).y), halved(x))

    def close(self) -> None:
        self.channel.close()
