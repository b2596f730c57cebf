"""The client of poold, a gRPC service for tensor pooling.

with poold.Client("127.0.0.1:50051") as client:
    y = client.max_pool2d(x, kernel_size=3, stride=2, padding=1)
"""

from poold._client import AsyncClient, Client
from poold._errors import (
    BusyError,
    DeadlineExceededError,
    InvalidArgumentError,
    PooldError,
    TooLargeError,
    UnavailableError,
)
from poold._types import InferredShape, Request, Result, ServerInfo, Spec, Tls

__all__ = [
    "AsyncClient",
    "BusyError",
    "Client",
    "DeadlineExceededError",
    "InferredShape",
    "InvalidArgumentError",
    "PooldError",
    "Request",
    "Result",
    "ServerInfo",
    "Spec",
    "Tls",
    "TooLargeError",
    "UnavailableError",
]
