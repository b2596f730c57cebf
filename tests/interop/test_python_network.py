"""The Python package among failures: retries, deadlines, several servers, bad replies and TLS."""

import asyncio
import itertools
import subprocess

import numpy as np
import poold
import pytest
from answers import HALVE, halved, random_array
from grpc import StatusCode
from numpy.testing import assert_array_equal
from poold import _codec, _schema

X = random_array(1, 1, 2, 2)
UNPOOL = poold.Spec("max_unpool", "channels_first", kernel=1, indices="per_plane")
DOWN = (StatusCode.UNAVAILABLE, "down", None)


def reply(shape=(1, 1, 1, 1), data=b"\0\0\x80\x3f"):
    return _schema.message("PoolResponse")(y={"shape": shape, "data": data}).SerializeToString()


def exhausted(pushback, message="no room"):
    return StatusCode.RESOURCE_EXHAUSTED, message, pushback


def test_retries_with_backoff_and_the_servers_hint(connect, scripted):
    cancelled = (StatusCode.CANCELLED, "", None)
    fake = scripted(exhausted(150), DOWN, exhausted(None), cancelled, reply())
    assert connect(fake.address).pool(X, HALVE).y.item() == 1
    pauses = [after - before for before, after in itertools.pairwise(fake.times)]
    for pause, least in zip(pauses, [0.17, 0.04, 0.08, 0.16], strict=True):
        assert pause >= least
    assert fake.headers[0]["poold-request-bytes"] == str(len(fake.requests[0]))


@pytest.mark.parametrize(
    ("entry", "error", "attempts"),
    [
        (DOWN, poold.UnavailableError, 2),
        (exhausted(0), poold.BusyError, 2),
        (exhausted(3_600_000), poold.BusyError, 1),  # the pause would pass the deadline
        (exhausted(-1), poold.TooLargeError, 1),
        (exhausted(None, "message larger than max"), poold.TooLargeError, 1),
        ((StatusCode.INVALID_ARGUMENT, "wrong", None), poold.InvalidArgumentError, 1),
        ((StatusCode.DATA_LOSS, "odd", None), poold.PooldError, 1),
    ],
)
def test_gives_up(connect, scripted, entry, error, attempts):
    fake = scripted(entry)
    with pytest.raises(error, match=entry[1]) as raised:
        connect(fake.address, max_attempts=2).pool(X, UNPOOL, indices=X.astype(int))
    assert (type(raised.value), raised.value.code, len(fake.times)) == (error, entry[0], attempts)


@pytest.mark.parametrize(
    "wire", [b"", b"\xff", b"\x0a\x7f", reply()[:-1], reply(data=b"\0"), reply(shape=[1, 1, -1])]
)
def test_bad_reply_is_an_error(connect, scripted, wire):
    with pytest.raises(poold.PooldError, match="reply is unusable"):
        connect(scripted(wire).address).pool(X, HALVE)


def test_replies_of_one_size_are_told_apart(connect, scripted):
    replies = [reply(shape, bytes(8)) for shape in [(1, 1, 2), (1, 1, 2), (1, 2, 1)]]
    client = connect(scripted(*replies).address)
    assert [client.pool(X, HALVE).y.shape for _ in replies] == [(1, 1, 2), (1, 1, 2), (1, 2, 1)]


def test_fields_of_a_newer_server_are_skipped(connect, scripted):
    unknown = b"\x78\x81\x01" + b"\x79" + bytes(8) + b"\x7a\x01x" + b"\x7d" + bytes(4)
    assert connect(scripted(unknown + reply()).address).pool(X, HALVE).y.item() == 1


@pytest.mark.parametrize("limit", [10_000, 100], ids=["whole", "streamed"])
def test_deadline(connect, start_server, freeze, limit):
    server = start_server()
    client = connect(server.address, max_message_bytes=limit, timeout=None)
    x = random_array(1, 1, 8, 8)
    client.pool(x, HALVE)
    freeze(server)
    with pytest.raises(poold.DeadlineExceededError):
        client.pool(x, HALVE, timeout=0.1)


@pytest.mark.parametrize("limit", [10_000, 100], ids=["whole", "streamed"])
def test_cancelling_a_task_leaves_nothing_running(server, loop, limit):
    async def cancel_ever_later():
        x = random_array(1, 1, 32, 32)
        async with poold.AsyncClient(server.address, max_message_bytes=limit) as client:
            for steps in (3**n for n in itertools.count()):
                task = asyncio.create_task(client.pool(x, HALVE))
                for _ in range(steps):
                    await asyncio.sleep(0)
                if not task.cancel():
                    break
                with pytest.raises(asyncio.CancelledError):
                    await task
            assert_array_equal(task.result().y, halved(x))
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            assert not (await asyncio.wait(others, timeout=30))[1]

    loop.run_until_complete(cancel_ever_later())


def test_round_robin_survives_a_crash(connect, start_server, wait_until):
    first, second = start_server(), start_server()
    client = connect(f"{first.address}, {second.address}")
    for _ in range(10):
        client.pool(X, HALVE)
    for server in first, second:
        wait_until(lambda s=server: s.metric("poold_requests_total", method="Pool") == 5)
    first.kill()
    for _ in range(10):
        assert client.pool(X, HALVE).y.item() == X.max()


def test_stream_restarts_on_another_server(connect, start_server, monkeypatch):
    first, second = start_server(), start_server()
    take, replies = _codec.StreamCodec.take, itertools.count()

    def crash_midway(codec, wire):
        if next(replies) == 1:
            first.kill()
        take(codec, wire)

    monkeypatch.setattr(_codec.StreamCodec, "take", crash_midway)
    x = random_array(1, 1, 8000, 8000, dtype=np.uint8)
    assert_array_equal(connect([first.address, second.address]).pool(x, HALVE).y, halved(x))
    assert first.process.poll() is not None


def test_unix_socket(connect, start_server, tmp_path):
    start_server("--listen", f"unix:{tmp_path}/s")
    assert connect(f"unix:{tmp_path}/s").pool(X, HALVE).y.item() == X.max()
    with pytest.raises(ConnectionError, match="absent"):
        connect(f"unix:{tmp_path}/absent", max_attempts=1).pool(X, HALVE)


@pytest.mark.parametrize("address", ["", [], "127.0.0.1:1,", "http://127.0.0.1:1"])
def test_bad_address(address):
    with pytest.raises(poold.InvalidArgumentError, match="give host:port"):
        poold.Client(address)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed certificates, NAME.crt, and their keys, NAME.key."""
    directory = tmp_path_factory.mktemp("pem")
    for name in "server", "client", "stranger":
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=DNS:{name}.test "
            f"-keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory


def test_mutual_tls(connect, start_server, pem):
    server = start_server(
        *("--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key"),
        *("--tls-client-ca", pem / "client.crt"),
    )

    def tls(ca="server", identity="client", name="server.test"):
        pair = identity and {
            "cert_file": pem / f"{identity}.crt",
            "key_file": pem / f"{identity}.key",
        }
        return poold.Tls(ca_file=pem / f"{ca}.crt", server_name=name, **pair or {})

    assert connect(server.address, tls=tls()).pool(X, HALVE).y.item() == X.max()
    for wrong in (
        None,
        tls(ca="stranger"),
        tls(identity="stranger"),
        tls(identity=None),
        tls(name="x"),
    ):
        with pytest.raises(poold.UnavailableError):
            connect(server.address, tls=wrong, max_attempts=1).pool(X, HALVE)


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        ({"cert_file": "client.crt"}, ValueError, "both cert_file and key_file"),
        ({"ca_file": "absent.crt"}, FileNotFoundError, "absent.crt"),
        ({"ca_file": "server.key"}, ValueError, "server.key holds no PEM certificate"),
        ({"cert_file": "client.crt", "key_file": "server.key"}, ValueError, "and its .*key"),
    ],
)
def test_bad_tls_settings_fail_at_once(pem, files, error, message):
    with pytest.raises(error, match=message):
        poold.Client(tls=poold.Tls(**{field: pem / name for field, name in files.items()}))
