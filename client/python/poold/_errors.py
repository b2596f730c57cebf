"""The package's exceptions, and which gRPC status becomes which."""

import grpc
from grpc import StatusCode

_RETRY_HINT_TRAILER = "grpc-retry-pushback-ms"


class PooldError(Exception):
    """A call failed. `code` is its gRPC status."""

    code: StatusCode = StatusCode.INTERNAL


class InvalidArgumentError(PooldError, ValueError):
    """The request or a setting is wrong; the message names the field."""

    code = StatusCode.INVALID_ARGUMENT


class TooLargeError(PooldError):
    """The request can never fit the limit that the message names."""

    code = StatusCode.RESOURCE_EXHAUSTED


class BusyError(PooldError):
    """The server had no room at any attempt. It asked for a pause of `retry_after` seconds."""

    code = StatusCode.RESOURCE_EXHAUSTED
    retry_after = 0.0


class UnavailableError(PooldError, ConnectionError):
    """No attempt reached a server, or the server went away."""

    code = StatusCode.UNAVAILABLE


class DeadlineExceededError(PooldError, TimeoutError):
    """The call's timeout passed."""

    code = StatusCode.DEADLINE_EXCEEDED


_BY_CODE: dict[StatusCode, type[PooldError]] = {
    StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    StatusCode.RESOURCE_EXHAUSTED: TooLargeError,
    StatusCode.UNAVAILABLE: UnavailableError,
    # A server that is shutting down cancels the calls that it has not started.
    StatusCode.CANCELLED: UnavailableError,
    StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
}
_BY_NUMBER = {code.value[0]: code for code in StatusCode}


def from_code(code: StatusCode, message: str) -> PooldError:
    error = _BY_CODE.get(code, PooldError)(message)
    error.code = code
    return error


def from_number(number: int, message: str) -> PooldError:
    return from_code(_BY_NUMBER.get(number, StatusCode.UNKNOWN), message)


def from_rpc(failure: grpc.RpcError, address: str) -> PooldError:
    code, message = failure.code(), failure.details() or ""
    if code == StatusCode.RESOURCE_EXHAUSTED:
        # Without a hint the refusal is gRPC's own: its message limit, or its quota cutting a call.
        hint = dict(tuple(failure.trailing_metadata() or ())).get(_RETRY_HINT_TRAILER)
        if int(hint) >= 0 if hint else "larger than max" not in message:
            busy = BusyError(message)
            busy.retry_after = int(hint or 0) / 1000
            return busy
    elif code != StatusCode.INVALID_ARGUMENT:
        message = f"{address}: {message}"
    return from_code(code, message)


def bad_reply(why: str) -> PooldError:
    return PooldError(f"the server's reply is unusable: {why}")
