"""The Python package passes the conformance cases by every route."""

from functools import partial

import numpy as np
import poold
import pytest
from answers import cases

CASES = cases()


def check(case, outcome):
    with case.named():
        if case.refused:
            assert isinstance(outcome, poold.InvalidArgumentError)
        else:
            assert isinstance(outcome, poold.Result), outcome
            case.check(*outcome)


def pool(client, request):
    try:
        return client.pool(request.x, request.spec, indices=request.indices, grad=request.grad)
    except poold.PooldError as error:
        return error


def test_one_by_one(client):
    for case in CASES:
        check(case, pool(client, case.request()))


def test_in_one_batch(client):
    outcomes = client.pool_batch(case.request() for case in CASES)
    for case, outcome in zip(CASES, outcomes, strict=True):
        check(case, outcome)


def test_streamed(client, server, monkeypatch, wait_until):
    monkeypatch.setattr("poold._calls._STREAM_FROM_BYTES", 0)
    monkeypatch.setattr("poold._calls._STREAM_CHUNK_BYTES", 1000)
    streamable = [case for case in CASES if case.op in ("max", "average", "lp")]
    streams = partial(server.metric, "poold_requests_total", method="PoolStream")
    before = streams()
    for case in streamable:
        check(case, pool(client, case.request()))
    wait_until(lambda: streams() >= before + len(streamable))


@pytest.mark.parametrize("batched", [False, True])
def test_in_shared_memory(connect, start_server, tmp_path, batched):
    server = start_server("--shm-socket", tmp_path / "shm")
    client = connect(server.address, shm_socket=tmp_path / "shm")

    def shared(array):
        copy = client.allocate_shared(array.shape, array.dtype)
        np.copyto(copy, array)
        return copy

    requests = [
        case.request()._replace(**{name: shared(array) for name, array in case.inputs.items()})
        for case in CASES
    ]
    outcomes = client.pool_batch(requests) if batched else [pool(client, r) for r in requests]
    for case, outcome in zip(CASES, outcomes, strict=True):
        check(case, outcome)
