"""The messages of pooling.proto, and specs as such messages.

pooling.binpb is that file as protoc describes it. Unlike generated code, it loads under every
protobuf runtime and cannot clash with stubs that the application generated for itself.
"""

from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from poold._errors import InvalidArgumentError
from poold._types import WINDOW_LISTS, PerAxis, Spec

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    files("poold").joinpath("pooling.binpb").read_bytes()
).file
_MESSAGES = message_factory.GetMessages(list(_FILES))


def message(name: str) -> Any:
    """Returns the class of a message."""
    return _MESSAGES[f"poold.v1.{name}"]


def field_numbers(name: str, *fields: str) -> list[int]:
    return [message(name).DESCRIPTOR.fields_by_name[field].number for field in fields]


def _words(enum: str) -> dict[str, int]:
    """Maps "max" to the number of OPERATION_MAX, and so on."""
    unspecified, *values = next(e for e in _FILES[0].enum_type if e.name == enum).value
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.number for value in values}


_ENUMS = {
    "op": _words("Operation"),
    "layout": _words("Layout"),
    "auto_pad": _words("AutoPad"),
    "indices": _words("IndexConvention"),
}
_DATA_TYPES = _words("DataType")


def _enum(field: str, word: str | None) -> int | None:
    if word is not None and word not in _ENUMS[field]:
        raise InvalidArgumentError(f"{field} is {word!r}; use one of {', '.join(_ENUMS[field])}")
    return None if word is None else _ENUMS[field][word]


def data_type(field: str, dtype: np.dtype[Any]) -> int:
    if dtype.name not in _DATA_TYPES:
        raise InvalidArgumentError(
            f"{field} has type {dtype.name}; convert it to one of {', '.join(_DATA_TYPES)}"
        )
    return _DATA_TYPES[dtype.name]


def _build(name: str, **fields: Any) -> Any:
    """Makes a message; protobuf's own complaints do not say which field they are about."""
    built = message(name)()
    for field, value in fields.items():
        try:
            built.MergeFrom(message(name)(**{field: value}))
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"{field} is {value!r}: {error}") from None
    return built


@lru_cache(maxsize=1024)
def encode_spec(spec: Spec, rank: int) -> bytes:
    """Returns the PoolSpec for a tensor with `rank` axes."""

    def per_axis(value: PerAxis | None) -> Sequence[int] | None:
        return [value] * (rank - 2) if isinstance(value, int) else value

    window: dict[str, Any] = {name: per_axis(getattr(spec, name)) for name in WINDOW_LISTS}
    if spec.pads is not None:
        window["pads_before"] = window["pads_after"] = per_axis(spec.pads)
    window["auto_pad"] = _enum("auto_pad", spec.auto_pad)
    window["ceil_mode"] = bool(spec.ceil_mode) or None
    has_window = any(value is not None for value in window.values())
    adaptive = per_axis(spec.adaptive)
    encoded: bytes = _build(
        "PoolSpec",
        op=_enum("op", spec.op),
        layout=_enum("layout", spec.layout),
        window=_build("Window", **window) if has_window else None,
        global_window=_build("GlobalWindow") if spec.global_window else None,
        adaptive=None if adaptive is None else _build("AdaptiveWindow", output_size=adaptive),
        indices=_enum("indices", spec.indices),
        count_include_pad=bool(spec.count_include_pad),
        divisor_override=spec.divisor_override,
        p=spec.p,
        output_shape=spec.output_shape,
    ).SerializeToString()
    return encoded


def shape_request(spec: Spec, dtype: np.dtype[Any], shape: Sequence[int]) -> Any:
    return _build(
        "InferShapeRequest",
        spec=message("PoolSpec").FromString(encode_spec(spec, len(shape))),
        dtype=data_type("x", dtype),
        shape=shape,
    )
