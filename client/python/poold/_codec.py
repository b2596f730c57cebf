"""Arrays into requests, and replies into arrays, with one copy of the elements each way."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from poold import _errors, _schema, _wire
from poold._errors import InvalidArgumentError, PooldError, TooLargeError, bad_reply
from poold._types import Array, Result, Spec
from poold._wire import Pieces, Range

INDEX_TYPE = np.dtype(np.int64)

_SHAPE, _DATA = _schema.field_numbers("Tensor", "shape", "data")
(_SPEC,) = _schema.field_numbers("PoolRequest", "spec")
_Y, _INDICES = _schema.field_numbers("PoolResponse", "y", "indices")
(_REQUESTS,) = _schema.field_numbers("PoolBatchRequest", "requests")
(_RESULTS,) = _schema.field_numbers("PoolBatchResponse", "results")
_RESPONSE, _ERROR = _schema.field_numbers("PoolResult", "response", "error")
(_CHUNK,) = _schema.field_numbers("PoolStreamRequest", "data")
_START, *_OUTPUT_CHUNKS = _schema.field_numbers("PoolStreamResponse", "start", "y", "indices")
_NOTHING = (0, 0)


def little_endian(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.name) if dtype.byteorder == ">" else dtype


def _dense(array: Array) -> Any:
    return np.ascontiguousarray(array, little_endian(array.dtype))


def as_array(field: str, value: ArrayLike) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{field} does not convert to an array: {error}") from error


@lru_cache(maxsize=1024)
def _tensor_head(field: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """Returns a tensor field of PoolRequest up to its data."""
    size = math.prod(shape) * dtype.itemsize
    tensor = _schema.message("Tensor")(dtype=_schema.data_type(field, dtype), shape=shape)
    head: bytes = tensor.SerializeToString() + _wire.header(_DATA, size)
    (number,) = _schema.field_numbers("PoolRequest", field)
    return _wire.header(number, len(head) + size) + head


@lru_cache(maxsize=1024)
def _read_shape(packed: bytes) -> tuple[int, ...]:
    return tuple(_schema.message("Tensor").FromString(_wire.field(_SHAPE, packed)).shape)


def _find_tensor(wire: bytes, where: Range, dtype: np.dtype[Any]) -> tuple[tuple[int, ...], Range]:
    """Returns the shape of a Tensor, and where its data is."""
    fields = dict(_wire.find_fields(wire, *where))
    shape = _read_shape(wire[slice(*fields.get(_SHAPE, _NOTHING))])
    begin, end = fields.get(_DATA, _NOTHING)
    if min(shape, default=-1) < 0 or math.prod(shape) * dtype.itemsize != end - begin:
        raise bad_reply(f"{end - begin} bytes do not fill the shape {shape}")
    return shape, (begin, end)


def _copy_out(wire: bytes, at: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The copy is aligned and writable, and does not keep the rest of the reply alive."""
    return np.ndarray(shape, dtype, wire, at).copy()


class _Template:
    """What all requests with the same spec, type and shape share; small calls are mostly this."""

    def __init__(self, spec: Spec, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.dtype = little_endian(dtype)
        self.returns_indices = spec.indices is not None and spec.op == "max"
        self.spec_field = _wire.field(_SPEC, _schema.encode_spec(spec, len(shape)))
        self.x_head = self.spec_field + _tensor_head("x", dtype, shape)
        # The last PoolResponse that ended in the data of y: its size, the rest of it, y's shape.
        self.reply: tuple[int, bytes, tuple[int, ...]] = (-1, b"", ())


_template = lru_cache(maxsize=1024)(_Template)


class Job:
    """One request, and the codec of its messages."""

    __slots__ = ("_template", "dtype", "others", "spec", "x")

    def __init__(
        self, x: ArrayLike, spec: Spec, indices: ArrayLike | None, grad: ArrayLike | None
    ) -> None:
        if not isinstance(spec, Spec):
            raise TypeError(f"spec is a {type(spec).__name__}; give x, then a poold.Spec")
        self.spec = spec
        self.x = x = as_array("x", x)
        self._template = _template(spec, x.dtype, x.shape)
        self.dtype = self._template.dtype
        # The inputs besides x, by field name.
        self.others: dict[str, Array] = {}
        if indices is not None:
            given = as_array("indices", indices)
            widens = given.dtype.kind in "iu" and np.can_cast(given.dtype, INDEX_TYPE)
            self.others["indices"] = given.astype(INDEX_TYPE, copy=False) if widens else given
        if grad is not None:
            self.others["grad"] = as_array("grad", grad)

    def inputs(self) -> dict[str, Array]:
        return {"x": self.x, **self.others}

    def output_types(self) -> list[np.dtype[Any]]:
        return [self.dtype, INDEX_TYPE] if self._template.returns_indices else [self.dtype]

    def encode(self, spans: Mapping[str, Any] | None = None) -> tuple[Pieces, int]:
        """Returns the PoolRequest and its size. `spans` has its SharedSpans, by field name."""
        if not (spans or self.others):
            head = self._template.x_head
            return [head, self.x], len(head) + self.x.nbytes
        pieces: Pieces = [self._template.spec_field]
        shared = dict(spans or {})
        for field, array in self.inputs().items():
            if field in shared:
                dtype = _schema.data_type(field, array.dtype)
                shared[field] = {"dtype": dtype, "shape": array.shape, "shared": shared[field]}
            else:
                pieces += _tensor_head(field, array.dtype, array.shape), array
        pieces.append(_schema.message("PoolRequest")(**shared).SerializeToString())
        return pieces, sum(len(p) if type(p) is bytes else p.nbytes for p in pieces)

    def decode(self, wire: bytes, where: Range) -> Result:
        """Reads a PoolResponse."""
        begin, end = where
        size, head, shape = self._template.reply
        if end - begin == size and wire.startswith(head, begin):
            return Result(_copy_out(wire, begin + len(head), shape, self.dtype))
        fields = dict(_wire.find_fields(wire, begin, end))
        arrays = []
        for number, dtype in zip((_Y, _INDICES), self.output_types(), strict=False):
            shape, data = _find_tensor(wire, fields.get(number, _NOTHING), dtype)
            arrays.append(_copy_out(wire, data[0], shape, dtype))
        if len(arrays) == 1 and data[1] == end:
            self._template.reply = end - begin, wire[begin : data[0]], shape
        return Result(*arrays)


def join(pieces: Pieces, size: int, max_message_bytes: int) -> bytes:
    if size > max_message_bytes:
        raise TooLargeError(
            f"the request has {size} bytes, over the limit of {max_message_bytes}; split it, or "
            "raise max_message_bytes and the server's --max-message-size"
        )
    return b"".join([piece if type(piece) is bytes else _dense(piece) for piece in pieces])


def encode_batch(requests: list[tuple[Pieces, int]]) -> tuple[Pieces, int]:
    pieces: Pieces = []
    total = 0
    for request, size in requests:
        head = _wire.header(_REQUESTS, size)
        pieces += head, *request
        total += len(head) + size
    return pieces, total


def decode_batch(wire: bytes, count: int) -> list[Range | PooldError]:
    """Returns each request's error, or where its PoolResponse is."""
    outcomes: list[Range | PooldError] = []
    for number, result in _wire.find_fields(wire, 0, len(wire)):
        if number != _RESULTS:
            continue
        fields = dict(_wire.find_fields(wire, *result))
        if _ERROR in fields:
            error = _schema.message("Error").FromString(wire[slice(*fields[_ERROR])])
            outcomes.append(_errors.from_number(error.code, error.message))
        else:
            outcomes.append(fields.get(_RESPONSE, _NOTHING))
    if len(outcomes) != count:
        raise bad_reply(f"it has {len(outcomes)} results for {count} requests")
    return outcomes


class StreamCodec:
    """The messages of one PoolStream call. Only a chunk of x is copied at a time."""

    def __init__(self, job: Job, chunk_bytes: int) -> None:
        self._job, self._chunk_bytes = job, chunk_bytes
        self._outputs: list[Array] = []
        self._unfilled: list[memoryview] = []
        start = _schema.shape_request(job.spec, job.dtype, job.x.shape)
        self.start: bytes = _schema.message("PoolStreamRequest")(start=start).SerializeToString()

    def chunks(self) -> Iterator[bytes]:
        x = self._job.x
        run: Any
        for run in np.nditer(
            x,
            flags=["external_loop", "buffered", "zerosize_ok"],
            order="C",
            buffersize=max(1, self._chunk_bytes // x.itemsize),
        ):
            yield b"".join([_wire.header(_CHUNK, run.nbytes), _dense(run)])

    def take(self, wire: bytes) -> None:
        """Reads the next PoolStreamResponse."""
        fields = dict(_wire.find_fields(wire, 0, len(wire)))
        if not self._outputs:
            start = wire[slice(*fields.get(_START, _NOTHING))]
            shape = tuple(_schema.message("InferShapeResponse").FromString(start).shape)
            self._outputs = [np.empty(shape, dtype) for dtype in self._job.output_types()]
            self._unfilled = [array.reshape(-1).view(np.uint8).data for array in self._outputs]
        for i, unfilled in enumerate(self._unfilled):
            begin, end = fields.get(_OUTPUT_CHUNKS[i], _NOTHING)
            if end - begin > len(unfilled):
                raise bad_reply("it has more bytes than the result holds")
            unfilled[: end - begin] = memoryview(wire)[begin:end]
            self._unfilled[i] = unfilled[end - begin :]

    def result(self) -> Result:
        if not self._outputs or any(self._unfilled):
            raise bad_reply("the stream ended before the result was whole")
        return Result(*self._outputs)
