"""Which server gets the next attempt, and when: round robin and the one retry loop."""

import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import grpc

from poold import _errors
from poold._errors import BusyError, DeadlineExceededError, InvalidArgumentError, UnavailableError
from poold._transport import Transport

T = TypeVar("T")

_FIRST_BACKOFF = 0.04
_LONGEST_BACKOFF = 1.0
_SECONDS_TO_SKIP_A_FAILED_SERVER = 1.0
# gRPC mistakes much longer timeouts for ones that have passed.
_LONGEST_TIMEOUT = 1e8
# Leaves the application's seeded generator alone.
_JITTER = random.SystemRandom()


def split_address(address: str | Sequence[str]) -> list[str]:
    if not isinstance(address, str):
        targets = list(address)
    elif address.startswith(("unix:", "ipv4:", "ipv6:")):  # here a comma is gRPC's own syntax
        targets = [address]
    else:
        targets = address.split(",")
    targets = [target.strip() for target in targets]
    if not targets or any(not t or t.startswith(("http:/", "https:/")) for t in targets):
        raise InvalidArgumentError(f"address is {address!r}; give host:port or unix:PATH")
    return targets


class Servers:
    def __init__(self, transports: list[Transport], max_attempts: int) -> None:
        if max_attempts < 1:
            raise InvalidArgumentError(f"max_attempts is {max_attempts}; give at least 1")
        self._transports = transports
        self._turns = itertools.cycle(transports)
        self._skip_until = dict.fromkeys(transports, -math.inf)
        self._max_attempts = max_attempts
        self._closed = False

    def _next(self, now: float) -> Transport:
        for _ in self._transports:
            transport = next(self._turns)
            if self._skip_until[transport] <= now:
                return transport
        return min(self._transports, key=self._skip_until.__getitem__)

    async def retry(
        self, attempt: Callable[[Transport, float], Awaitable[T]], deadline: float
    ) -> T:
        """Awaits attempt(transport, seconds left) until another try is pointless."""
        backoff, attempts_left = _FIRST_BACKOFF, self._max_attempts
        while True:
            if self._closed:
                raise InvalidArgumentError("the client is closed")
            now = time.monotonic()
            if not now < deadline:
                raise DeadlineExceededError("the timeout passed before the request was sent")
            transport = self._next(now)
            try:
                try:
                    return await attempt(transport, min(deadline - now, _LONGEST_TIMEOUT))
                except grpc.RpcError as failure:
                    raise _errors.from_rpc(failure, transport.address) from None
            except (BusyError, UnavailableError) as error:
                now = time.monotonic()
                delay = backoff * _JITTER.uniform(0.5, 1)
                if isinstance(error, BusyError):
                    delay += error.retry_after
                else:
                    self._skip_until[transport] = now + _SECONDS_TO_SKIP_A_FAILED_SERVER
                attempts_left -= 1
                if attempts_left == 0 or now + delay >= deadline:
                    raise
            await transport.sleep(delay)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    async def close(self) -> None:
        self._closed = True
        for transport in self._transports:
            await transport.close()
