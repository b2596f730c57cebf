"""Fixtures for testing the server with a plain gRPC client."""

import os

import pytest
from rpc import MIB, Connection

SANITIZED = "POOLD_SANITIZED" in os.environ


@pytest.fixture
def connect(request):
    """connect(server or address, credentials=None) returns a Connection of its own."""
    opened = []

    def open_one(server, credentials=None):
        opened.append(Connection(getattr(server, "address", server), credentials))
        # Runs before the finalizer of a server started earlier, which would wait for open calls.
        request.addfinalizer(opened[-1].close)
        return opened[-1]

    return open_one


@pytest.fixture
def client(server, connect):
    return connect(server)


@pytest.fixture
def check_peak_rss():
    """check_peak_rss(server) checks the promise on memory, unless a sanitizer inflates it."""

    def check(server):
        peak = server.peak_rss_bytes()
        print(f"peak RSS {peak // MIB} MiB")
        assert SANITIZED or peak <= 1.25 * server.metric("poold_memory_budget_bytes") + 64 * MIB

    return check


@pytest.fixture
def wait_for_idle(wait_until):
    """wait_for_idle(server) waits until no call holds or awaits anything."""
    gauges = ["poold_inflight_bytes", "poold_waiting_calls", "poold_queue_depth"]
    return lambda server: wait_until(lambda: not any(map(server.metric, gauges)), "an idle server")
