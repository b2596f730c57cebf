"""What each unary RPC answers, and what the metrics say of it."""

import platform
import re
from pathlib import Path

import grpc
import numpy as np
import pytest
from callers import Code, failure, slow_request
from rpc import (
    HALVE,
    KIB,
    MIB,
    array,
    halved,
    hint,
    image,
    message,
    pushback,
    request,
    spec,
    tensor,
)

X = tensor(np.ones((1, 1, 4, 4), "float32"))
NO_DATA = {"dtype": 3, "shape": [1, 1, 2, 2]}


def test_400_mixed_shapes_at_once_on_one_thread_are_batched(start_server, connect):
    server = start_server("--threads", 1)
    clients = [connect(server) for _ in range(4)]
    random = np.random.default_rng(1)
    shapes = [(1, *random.integers(1, [4, 40, 40]) * [1, 2, 2]) for _ in range(390)]
    inputs = [random.random(shape, "float32") for shape in shapes + [(1, 8, 256, 256)] * 10]
    requests = [request(x).SerializeToString() for x in inputs]
    calls = [
        clients[i % 4].pool.future(sent, metadata=hint(len(sent)) if i % 2 else None)
        for i, sent in enumerate(requests)
    ]
    for x, call in zip(inputs, calls, strict=True):
        assert np.array_equal(array(call.result().y), halved(x))
    assert server.metric("poold_batch_size_sum") == 400
    assert server.metric("poold_batch_size_count") < 400


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"x": X}, "spec is missing; give"),
        ({"spec": HALVE}, "x is missing; give"),
        ({"spec": HALVE | {"op": 0}, "x": X}, r"op .*max"),
        ({"spec": HALVE | {"op": 77}, "x": X}, r"op .*77.*max"),
        ({"spec": HALVE | {"layout": -3}, "x": X}, r"layout .*-3.*channels_first"),
        ({"spec": HALVE | {"indices": 9}, "x": X}, r"indices .*9.*per_plane"),
        ({"spec": spec(window={"kernel": [2, 2], "auto_pad": 9}), "x": X}, r"auto_pad .*9.*valid"),
        ({"spec": HALVE, "x": X | {"dtype": 99}}, r"x.dtype .*99.*float32"),
        ({"spec": spec(window={"kernel": [9, 2]}), "x": X}, r"kernel\[0\] is 9.*shrink"),
        ({"spec": spec(window={"kernel": [2] * 100_000}), "x": X}, r"kernel is \[2, .*one entry"),
        ({"spec": HALVE | {"global_window": {}}, "x": X}, "2 of window.*exactly one"),
        ({"spec": HALVE, "x": X | {"data": b"abc"}}, "x.data has 3 bytes.*needs 64; fix"),
        ({"spec": HALVE, "x": X | {"shape": [1, 1, -4, 4]}}, r"x.shape\[2\] is -4"),
        ({"spec": HALVE, "x": X | {"shape": [1 << 40] * 4}}, "overflows.*smaller"),
        ({"spec": HALVE, "x": X | {"values": [1]}}, "2 of data, values and shared; give one"),
        ({"spec": HALVE, "x": NO_DATA | {"values": [1]}}, "x.values has 1 numbers.*needs 4"),
        ({"spec": HALVE, "x": X, "grad": X}, "grad"),
        ({"spec": HALVE, "x": X, "indices_destination": {}}, "indices_destination.*remove it"),
    ],
)
def test_an_error_names_field_value_and_fix(client, fields, words):
    error = failure(Code.INVALID_ARGUMENT, client.pool, message("PoolRequest", **fields))
    assert re.search(words, error.details())


def test_unknown_fields_are_refused_in_the_spec_only(client):
    unknown = b"\xa0\x06\x01"  # field 100
    for part, name in [(lambda r: r.spec, "spec"), (lambda r: r.spec.window, "spec.window")]:
        sent = request(image(KIB))
        part(sent).MergeFromString(unknown)
        error = failure(Code.INVALID_ARGUMENT, client.pool, sent)
        assert f"{name} has the unknown field number 100" in error.details()
    sent = request(image(KIB))
    sent.MergeFromString(unknown)
    sent.x.MergeFromString(unknown)
    assert np.array_equal(array(client.pool(sent).y), halved(image(KIB)))


@pytest.mark.parametrize("method", ["Pool", "PoolBatch", "InferShape", "Check"])
def test_what_is_no_request_is_refused(client, method):
    error = failure(Code.INVALID_ARGUMENT, client.method(method), b"\x0a\x7f")
    assert "not valid protobuf" in error.details()
    error = failure(Code.INVALID_ARGUMENT, client.method(method, "stream_unary"), iter([]))
    assert "without a request" in error.details()


def test_an_unknown_method_and_compression_are_unimplemented(client):
    failure(Code.UNIMPLEMENTED, client.channel.unary_unary("/poold.v1.PoolingService/Swim"), b"")
    zeros = request(np.zeros((1, 1, 64, 64), "float32"))
    for compression in (grpc.Compression.Gzip, grpc.Compression.Deflate):
        failure(Code.UNIMPLEMENTED, client.pool, zeros, compression=compression)


@pytest.mark.parametrize("size", ["", "many", -5, 1, 100 * MIB, "9" * 30])
def test_a_wrong_size_hint_changes_no_answer(client, size):
    assert client.pools_rightly(metadata=hint(size))


def test_values_are_answered_with_values(client):
    sent = message("PoolRequest", spec=HALVE | {"indices": 1}, x=NO_DATA | {"values": [1, 7, 3, 4]})
    reply = client.pool(sent)
    assert (reply.y.values, reply.y.data, reply.indices.values) == ([7], b"", [1])
    x = image(2 * MIB)  # enough to be decoded on a worker
    many = {"dtype": 3, "shape": x.shape, "values": x.ravel().tolist()}
    reply = client.pool(message("PoolRequest", spec=HALVE, x=many))
    assert list(reply.y.values) == halved(x).ravel().tolist()


def test_items_of_a_batch_fail_alone(client):
    huge = request(image(KIB), spec(adaptive={"output_size": [1 << 20, 1 << 20]}))
    items = [request(image(KIB)), message("PoolRequest"), huge, request(image(4 * MIB))]
    results = client.batch(message("PoolBatchRequest", requests=items)).results
    assert [result.error.code for result in results] == [0, 3, 8, 0]
    assert np.array_equal(array(results[0].response.y), halved(image(KIB)))
    assert np.array_equal(array(results[3].response.y), halved(image(4 * MIB)))


def test_a_batch_holds_0_to_4096_items(client):
    def batch(count):
        return message("PoolBatchRequest", requests=[{"spec": HALVE, "x": X}] * count)

    assert not client.batch(batch(0)).results
    results = client.batch(batch(4096)).results
    assert [array(result.response.y).sum() for result in results] == [4] * 4096
    assert "4097" in failure(Code.INVALID_ARGUMENT, client.batch, batch(4097)).details()


def test_the_limit_on_work_holds_for_a_batch_as_a_whole(start_server, connect, wait_until):
    server = start_server()
    client = connect(server)
    # One task of seconds, which no deadline could stop.
    error = failure(Code.RESOURCE_EXHAUSTED, client.pool, slow_request(1, 1_000_000))
    assert "limit on work" in error.details() and pushback(error) < 0
    call = client.batch.future(
        message("PoolBatchRequest", requests=[slow_request(1, 20_000)] * 1000)
    )
    assert wait_until(lambda: server.metric("poold_batch_size_sum")) < 1000
    call.cancel()


@pytest.mark.parametrize("op", ["MAX", "AVERAGE", "LP"])
@pytest.mark.parametrize("size", [10**9, 1 << 40, (1 << 60) - 9, (1 << 63) - 1])
def test_tiny_requests_with_huge_numbers_end_at_once(client, op, size):
    x = np.ones((1, 1, 4), "float64")
    padded = {"kernel": [size], "pads_before": [size - 1]}
    for window in [
        {"adaptive": {"output_size": [size]}},
        {"window": padded | {"pads_after": [size - 1]}},
        {"window": {"kernel": [size], "dilations": [size]}},
    ]:
        error = client.pool.future(request(x, spec(op, **window)), timeout=30).exception()
        assert error.code() == Code.INVALID_ARGUMENT or pushback(error) < 0
    if size < 1 << 60:
        assert client.pool(request(x, spec(op, window=padded)), timeout=30).y.shape == [1, 1, 4]


def test_an_empty_batch_of_huge_planes_is_answered(client):
    empty = {"dtype": 3, "shape": [0, 1, 1 << 20, 1 << 20]}
    reply = client.pool(message("PoolRequest", spec=HALVE, x=empty), timeout=30)
    assert reply.y.shape == [0, 1, 1 << 19, 1 << 19]


def test_what_can_never_fit_is_told_the_limit_and_its_flag(start_server, connect):
    grows = request(image(KIB), spec(adaptive={"output_size": [2048, 2048]}))
    for flag in ("--max-message-size", "--memory-budget"):
        server = start_server(flag, "8MiB")
        client = connect(server)
        for sent, size in [(grows, KIB), (b"", 9 * MIB)]:
            error = failure(Code.RESOURCE_EXHAUSTED, client.pool, sent, metadata=hint(size))
            assert f"{flag} of 8 MiB" in error.details() and pushback(error) < 0
        assert server.metric("poold_refusals_total", reason="too_large") == 2


def test_infer_shape_gives_the_pads_it_chose(client):
    same = spec(window={"kernel": [4], "strides": [2], "auto_pad": "AUTO_PAD_SAME_LOWER"})
    sent = message("InferShapeRequest", spec=same, dtype=3, shape=[2, 3, 7])
    reply = client.method("InferShape")(sent)
    assert (reply.shape, reply.pads_before, reply.pads_after) == ([2, 3, 4], [2], [1])


def test_server_info_names_the_widest_simd_target(client):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    target = client.method("GetServerInfo")(b"").simd_target
    if {"avx512f", "avx512vl", "avx512dq", "avx512bw"} <= flags:
        assert target.startswith("AVX3")
    elif "avx2" in flags:
        assert target == "AVX2"
    elif platform.machine() == "aarch64":
        assert target.startswith("NEON")
    else:
        pytest.skip("no wide instruction set")


def test_reflection_lists_the_services(client):
    path = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    ask = client.channel.stream_stream(path)
    services, described = ask(iter([b"\x3a\x00", b"\x22\x15grpc.health.v1.Health"]), timeout=30)
    assert b"poold.v1.PoolingService" in services
    assert b"HealthCheckRequest" in described


def test_metrics_count_what_happened(start_server, connect, wait_for_idle):
    server = start_server("--threads", 3, "--memory-budget", "64MiB")
    assert 'poold_requests_total{code="OK",method="Pool"} 0' in server.metrics_text()
    client = connect(server)
    good = request(np.ones((1, 1, 4, 4), "int8"))
    bad = message("PoolRequest", spec=HALVE, x=NO_DATA | {"shared": {"handle": "caller-text"}})
    reply = client.pool(good)
    assert "--shm-socket" in failure(Code.FAILED_PRECONDITION, client.pool, bad).details()
    wait_for_idle(server)
    for name, labels, value in [
        ("requests_total", {"method": "Pool", "code": "OK"}, 1),
        ("requests_total", {"method": "Pool", "code": "FAILED_PRECONDITION"}, 1),
        ("request_duration_seconds_count", {"method": "Pool"}, 2),
        ("queue_duration_seconds_count", {}, 1),
        ("compute_duration_seconds_count", {}, 1),
        ("tensors_total", {"op": "max", "dtype": "int8"}, 1),
        ("tensors_total", {}, 1),
        ("received_bytes_total", {}, good.ByteSize() + bad.ByteSize()),
        ("sent_bytes_total", {}, reply.ByteSize()),
        ("threads", {}, 3),
        ("memory_budget_bytes", {}, 64 * MIB),
        ("build_info", {}, 1),
    ]:
        assert server.metric(f"poold_{name}", **labels) == value, name
    for name in ["cpu_seconds_total", "resident_memory_bytes", "open_fds", "start_time_seconds"]:
        assert server.metric(f"process_{name}") > 0
    text = server.metrics_text()
    assert float(re.search(r'poold_queue_duration_seconds_bucket\{le="(.*?)"', text)[1]) == 10e-6
    assert "caller-text" not in text
