"""Callers that hold their message back until the server admits the call."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from callers import Code, Feed, failure, slow_request
from rpc import KIB, MIB, array, halved, hint, image, pushback, request

HELD = [("poold-request-held", "1")]


class HeldCall:
    """A Pool call with no message yet. `headers` is done once it is invited, or has ended."""

    def __init__(self, client, metadata):
        self.feed = Feed()
        pool = client.method("Pool", "stream_stream")
        self.call = pool(self.feed, metadata=HELD + metadata, timeout=60)
        thread = ThreadPoolExecutor(1)
        self.headers = thread.submit(self.call.initial_metadata)
        thread.shutdown(wait=False)

    def await_invitation(self):
        self.headers.result()
        assert not self.call.done(), self.call.details()

    def pools_rightly(self, x):
        self.feed.send(request(x), None)
        (reply,) = self.call
        return np.array_equal(array(reply.y), halved(x))


def occupy(server, client, wait_until):
    """Returns a running call that leaves no room for 40 MiB in a budget of 64."""
    started = server.metric("poold_queue_duration_seconds_count")
    # It computes, because a holder that merely paused would have to give way.
    holder = client.pool.future(slow_request(outputs=32000))
    wait_until(lambda: server.metric("poold_queue_duration_seconds_count") > started, "the holder")
    return holder


def waits_uninvited(server, held):
    # Read in this order, headers together with a waiting call mean that they came too early.
    answered = held.headers.done()
    waiting = server.metric("poold_waiting_calls")
    assert not (answered and waiting), "invited before admission"
    return waiting


@pytest.mark.parametrize("hinted", [True, False])
@pytest.mark.parametrize("size", [4 * KIB, 8 * MIB])
def test_headers_come_before_the_message(client, size, hinted):
    x = image(size)
    held = HeldCall(client, hint(request(x).ByteSize()) if hinted else [])
    held.await_invitation()
    assert held.pools_rightly(x)


def test_a_held_call_is_invited_once_memory_is_free(
    start_server, connect, wait_until, wait_for_idle
):
    server = start_server("--threads", 1, "--memory-budget", "64MiB")
    client = connect(server)

    def invited():
        holder = HeldCall(client, hint(40 * MIB))
        holder.await_invitation()
        held = HeldCall(client, hint(40 * MIB))
        wait_until(lambda: waits_uninvited(server, held) or held.headers.done(), "the call to wait")
        assert server.metric("poold_inflight_bytes") <= 64 * MIB
        holder.call.cancel()
        held.headers.result()
        try:
            assert held.pools_rightly(image(MIB))
        except grpc.RpcError as error:
            assert error.code() == Code.RESOURCE_EXHAUSTED and pushback(error) >= 0, error
            return False
        finally:
            wait_for_idle(server)
        return True

    # On a slow machine the server's patience can end before the holder has left.
    assert any(invited() for _ in range(5))


def test_a_held_call_is_refused_unsent_while_memory_stays_taken(start_server, connect, wait_until):
    server = start_server("--threads", 1, "--memory-budget", "64MiB")
    client = connect(server)
    holder = occupy(server, client, wait_until)
    held = HeldCall(client, hint(40 * MIB))
    wait_until(lambda: not waits_uninvited(server, held) and held.call.done(), "the refusal")
    assert held.call.code() == Code.RESOURCE_EXHAUSTED
    assert pushback(held.call) >= 0 and "--memory-budget" in held.call.details()
    assert server.metric("poold_refusals_total", reason="busy") == 1
    assert not holder.done()


@pytest.mark.parametrize("limit", ["--memory-budget", "--max-message-size"])
def test_a_held_call_that_can_never_fit_is_refused_for_good(start_server, connect, limit):
    pool = connect(start_server(limit, "64MiB")).method("Pool", "stream_stream")
    error = failure(Code.RESOURCE_EXHAUSTED, pool, Feed(), metadata=HELD + hint(64 * MIB + 1))
    assert pushback(error) < 0 and limit in error.details()


@pytest.mark.parametrize("how", ["cancel", "disconnect", "end the stream"])
def test_leaving_before_sending_frees_the_memory(start_server, connect, wait_for_idle, how):
    server = start_server("--memory-budget", "256MiB", "--stall-timeout", "10m")
    client = connect(server)
    calls = []
    for size in (4 * KIB, MIB, 16 * MIB):
        calls.append(HeldCall(client, hint(size)))
        calls[-1].await_invitation()
    assert server.metric("poold_inflight_bytes") > 17 * MIB
    if how == "disconnect":
        client.close()
    elif how == "cancel":
        for held in calls:
            held.call.cancel()
    else:
        for held in calls:
            held.feed.send(None)
            assert held.call.code() == Code.INVALID_ARGUMENT
    wait_for_idle(server)
    assert server.metric("poold_refusals_total") == 0
