"""Protobuf's framing, for the messages that carry tensors.

The runtime would copy a tensor's bytes several times in each direction. Here a message is a list
of pieces that is joined once, and a reply is read in place.
"""

from typing import Any, TypeAlias

from poold._errors import bad_reply

# `bytes` and C-contiguous arrays, which `b"".join` takes alike.
Pieces: TypeAlias = list[Any]
# Where some bytes begin and end in a message.
Range: TypeAlias = tuple[int, int]

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def header(number: int, size: int) -> bytes:
    """Returns what precedes the `size` bytes of a message or bytes field."""
    return _varint(number << 3 | _DELIMITED) + _varint(size)


def field(number: int, content: bytes) -> bytes:
    return header(number, len(content)) + content


def _read_varint(wire: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := wire[at]) > 0x7F:
        value |= (byte & 0x7F) << shift
        shift += 7
        at += 1
    return value | byte << shift, at + 1


def find_fields(wire: bytes, at: int, end: int) -> list[tuple[int, Range]]:
    """Returns the number and content of each message, bytes or packed field in wire[at:end]."""
    found = []
    try:
        while at < end:
            tag, at = _read_varint(wire, at)
            kind = tag & 7
            if kind == _DELIMITED:
                size, begin = _read_varint(wire, at)
                at = begin + size
                found.append((tag >> 3, (begin, at)))
            elif kind == _VARINT:
                _, at = _read_varint(wire, at)
            else:
                at += {_FIXED64: 8, _FIXED32: 4}[kind]
    except LookupError:
        at = -1
    if at != end:
        raise bad_reply("it is not a protobuf message")
    return found
