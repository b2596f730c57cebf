"""The plain values that calls take and return."""

import operator
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import ArrayLike, NDArray

from poold._errors import InvalidArgumentError, PooldError

Array: TypeAlias = NDArray[Any]
# One entry per spatial axis, or one integer for all of them.
PerAxis: TypeAlias = int | Sequence[int]
FilePath: TypeAlias = str | os.PathLike[str]

Operation: TypeAlias = Literal["max", "average", "lp", "max_unpool", "max_grad"]
Layout: TypeAlias = Literal["channels_first", "channels_last"]
AutoPad: TypeAlias = Literal["explicit", "valid", "same_upper", "same_lower"]
IndexConvention: TypeAlias = Literal[
    "per_plane", "onnx_row_major", "onnx_column_major", "tensorflow", "tensorflow_with_batch"
]

WINDOW_LISTS = ("kernel", "strides", "dilations", "pads_before", "pads_after")
_LISTS = (*WINDOW_LISTS, "pads", "adaptive", "output_shape")


def integers(field: str, value: Any) -> int | tuple[int, ...]:
    """Returns an integer or a list of them, of any type, in hashable form."""
    try:
        if hasattr(value, "__len__") and getattr(value, "ndim", None) != 0:
            return tuple(map(operator.index, value))
        return operator.index(value)
    except TypeError:
        raise InvalidArgumentError(
            f"{field} is {value!r}; give an integer or a list of integers"
        ) from None


@dataclass(frozen=True)
class Spec:
    """What to compute. Give one of `kernel`, `global_window` and `adaptive`.

    The fields are those of PoolSpec and Window in pooling.proto, and the server checks them.
    Strides default to 1. `pads` sets both `pads_before` and `pads_after`.
    """

    op: Operation
    layout: Layout
    _: KW_ONLY
    kernel: PerAxis | None = None
    strides: PerAxis | None = None
    dilations: PerAxis | None = None
    pads: PerAxis | None = None
    pads_before: PerAxis | None = None
    pads_after: PerAxis | None = None
    auto_pad: AutoPad | None = None
    ceil_mode: bool = False
    global_window: bool = False
    adaptive: PerAxis | None = None
    indices: IndexConvention | None = None
    count_include_pad: bool = False
    divisor_override: int | None = None
    p: float | None = None
    output_shape: Sequence[int] | None = None

    def __post_init__(self) -> None:
        # Encoded specs are cached, so they must be hashable.
        fields = vars(self)
        for name in _LISTS:
            if fields[name] is not None:
                fields[name] = integers(name, fields[name])
        if self.pads is not None and (self.pads_before, self.pads_after) != (None, None):
            raise InvalidArgumentError("give pads, or pads_before and pads_after, but not both")


class Request(NamedTuple):
    """One item of a batch: the arguments of `pool`."""

    x: ArrayLike
    spec: Spec
    indices: ArrayLike | None = None
    grad: ArrayLike | None = None


class Result(NamedTuple):
    """`y` has the type and layout of x; `indices` is there if max was asked for them."""

    y: Array
    indices: Array | None = None


Outcome: TypeAlias = Result | PooldError


class InferredShape(NamedTuple):
    """The shape of y, and each spatial axis's pads after `auto_pad`."""

    shape: tuple[int, ...]
    pads_before: tuple[int, ...]
    pads_after: tuple[int, ...]


class ServerInfo(NamedTuple):
    """The server and its limits."""

    version: str
    simd_target: str
    threads: int
    max_message_bytes: int
    memory_budget_bytes: int
    max_batch_items: int
    shared_memory: bool


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files, read when the client is made. Without `ca_file`, gRPC's default roots serve.

    `cert_file` and `key_file` are for servers that ask for a client certificate. `server_name` is
    the name in the server's certificate, if that is not the host of the address.
    """

    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    server_name: str | None = None
