"""Flags, environment variables, addresses and the log."""

import json
import os
import re
import subprocess
import time

import pytest
from callers import Code, failure
from rpc import MIB, message


@pytest.fixture
def run(bin_dir):
    """Runs a poold that is expected to exit by itself."""

    def run_poold(*flags, **env):
        command = [bin_dir / "poold", "--listen=127.0.0.1:0", "--metrics-listen=off", *flags]
        return subprocess.run(
            command, env=os.environ | env, capture_output=True, text=True, timeout=30
        )

    return run_poold


def test_help_names_each_flag_with_its_variable_and_loopback_defaults(run):
    shown = run("--help")
    flags = set(re.findall(r"^ +--([a-z-]+) [A-Z]", shown.stdout, re.MULTILINE))
    assert shown.returncode == 0 and {"listen", "threads", "tls-key", "log-format"} <= flags
    for flag in flags:
        assert f"POOLD_{flag.upper().replace('-', '_')}" in shown.stdout
    assert "127.0.0.1:50051" in shown.stdout and "127.0.0.1:9464" in shown.stdout


def test_version_and_start_up_line_agree_with_server_info(run, server, client):
    info = client.method("GetServerInfo")(b"")
    assert run("--version").stdout == f"poold {info.version}\n"
    (line,) = [line for line in server.log().splitlines() if "serving" in line]
    assert f"health=off threads={info.threads} simd={info.simd_target} " in line
    assert (info.max_message_bytes, info.max_batch_items) == (256 * MIB, 4096)
    assert 1 <= info.threads <= len(os.sched_getaffinity(0))


def test_a_flag_wins_over_its_variable(start_server, connect):
    env = {"POOLD_THREADS": "5", "POOLD_MEMORY_BUDGET": " 48 MiB\r\n", "POOLD_UNHEARD_OF": "1"}
    info = connect(start_server("--threads=3", env=env)).method("GetServerInfo")(b"")
    assert (info.threads, info.memory_budget_bytes) == (3, 48 * MIB)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--threads", "0"),
        ("--threads", "two"),
        ("--memory-budget", "256"),
        ("--memory-budget", "lots"),
        ("--max-message-size", "3 GiB"),
        ("--drain-delay", "5"),
        ("--drain-timeout", "-1s"),
        ("--stall-timeout", "0"),
        ("--shm-socket-mode", "0999"),
        ("--log-format", "xml"),
        ("--listen", "50051"),
        ("--listen", "localhost"),
        ("--listen", "127.0.0.1:70000"),
        ("--listen", "http://127.0.0.1:0"),
        ("--health-listen", "yes"),
        ("--metrics-listen", "9464"),
    ],
)
def test_a_bad_value_stops_start_up_and_is_named(run, flag, value):
    results = [run(f"{flag}={value}")]
    if flag not in ("--listen", "--metrics-listen"):
        results.append(run(**{f"POOLD_{flag[2:].upper().replace('-', '_')}": value}))
    for result in results:
        assert result.returncode in (1, 2)
        assert flag in result.stderr and value in result.stderr


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen", "--health-listen"])
def test_a_port_in_use_is_an_error(run, server, flag):
    for address in (server.address, server.metrics_address):
        result = run(f"{flag}={address}")
        assert result.returncode == 1 and f"{flag} {address}: it is in use" in result.stderr


@pytest.mark.parametrize(("flag", "prefix"), [("--listen", "unix:"), ("--shm-socket", "")])
def test_only_a_stale_socket_is_replaced(run, start_server, connect, tmp_path, flag, prefix):
    path = tmp_path / "s"
    setting = f"{flag}={prefix}{path}"
    path.write_text("precious")
    assert "is not a socket" in run(setting).stderr and path.read_text() == "precious"
    path.unlink()
    first = start_server(setting)
    assert "is in use" in run(setting).stderr
    assert connect(first).pools_rightly()
    first.kill()
    assert path.is_socket()
    second = start_server(setting)
    client = connect(second)
    assert client.pools_rightly()
    client.close()
    second.stop()
    assert not path.exists()


def test_json_logs_keep_a_callers_text_inside_one_line(start_server, connect):
    server = start_server("--log-format", "json")
    sent = message("HealthCheckRequest", service='a"b\n\x1b{')
    client = connect(server)
    failure(Code.NOT_FOUND, client.method("Check"), sent)
    # Protobuf has words of its own for a string that is not UTF-8.
    failure(Code.INVALID_ARGUMENT, client.method("Check"), b"\x0a\x01\xff")
    client.close()
    server.stop()
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert all(set(line) == {"time", "level", "message"} for line in lines)
    assert any("NOT_FOUND" in line["message"] for line in lines if line["level"] == "warning")


def test_failures_are_logged_at_a_bounded_rate(start_server, connect, wait_until):
    server = start_server()
    client = connect(server)
    began = time.monotonic()
    for _ in range(300):
        failure(Code.INVALID_ARGUMENT, client.pool, b"")
    assert 1 <= server.log().count("spec is missing") <= 5 * (time.monotonic() - began + 1)

    def says_what_it_left_out():
        failure(Code.INVALID_ARGUMENT, client.pool, b"")
        return "failures not logged" in server.log()

    wait_until(says_what_it_left_out)
