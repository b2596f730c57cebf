"""The flags of poolctl pool, shape and info."""

import json
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same, halve, random_array

SAMPLE = Path(__file__).parents[2] / "client/examples/sample.npy"
HALVE = "--kernel 2 --strides 2"


@pytest.mark.parametrize(
    "flags, want",
    [
        (HALVE, [[6, 8], [14, 16]]),
        ("--kernel 4,2 --strides 1x2", [[14, 16]]),
        ("--kernel [2,2] --strides (2,) --op AVERAGE", [[3.5, 5.5], [11.5, 13.5]]),
        ("--kernel 2 --dilations 2", [[11, 12], [15, 16]]),
        ("--kernel 3 --strides 2 --ceil-mode", [[11, 12], [15, 16]]),
        ("--kernel 3 --strides 2 --auto-pad same-lower", [[6, 8], [14, 16]]),
        (f"{HALVE} --pads 1", [[1, 3, 4], [9, 11, 12], [13, 15, 16]]),
        (f"{HALVE} --pads 0,1", [[5, 7, 8], [13, 15, 16]]),
        (f"{HALVE} --pads 1,0,0,1", [[2, 4], [10, 12]]),
        (f"{HALVE} --pads-before 1,0 --pads-after 0,1", [[2, 4], [10, 12]]),
        ("--global", [[16]]),
        ("--adaptive 1,2", [[14, 16]]),
        ("--op average --kernel 8 --pads 2", [[8.5]]),
        ("--op average --kernel 8 --pads 2 --count-include-pad", [[136 / 64]]),
        ("--op average --global --divisor-override 2", [[68]]),
        ("--op lp --global --p 1", [[136]]),
    ],
)
def test_flags_on_the_sample(poolctl, flags, want):
    y = poolctl.pool(np.load(SAMPLE), f"--layout NCHW {flags}")
    assert_same(y, np.array([[want]], "float32"))


@pytest.mark.parametrize(
    "layout, rank, spatial",
    [
        ("channels_first", 4, [2, 3]),
        ("Channels-Last", 4, [1, 2]),
        ("NDHWC", 5, [1, 2, 3]),
        ("ncthw", 5, [2, 3, 4]),
        ("BCHW", 4, [2, 3]),
        ("NCW", 3, [2]),
        ("hwc", 3, [0, 1]),
        ("CHW", 3, [1, 2]),
        ("NHW", 3, [1, 2]),
        ("DHW", 3, [0, 1, 2]),
        ("HW", 2, [0, 1]),
        ("L", 1, [0]),
    ],
)
def test_output_has_the_axes_of_the_input(poolctl, layout, rank, spatial):
    x = random_array((4, 5, 6, 7, 8)[:rank])
    assert_same(poolctl.pool(x, f"--layout {layout} {HALVE}"), halve(x, spatial))


@pytest.mark.parametrize("index_type", ["int64", "int32"])
def test_indices_go_out_and_come_back(poolctl, index_type):
    x = random_array((5, 7, 3))
    flags = f"--layout HWC {HALVE} --indices tensorflow"
    y = poolctl.pool(x, f"{flags} --indices-out i.npy")
    indices = np.load("i.npy")
    assert indices.dtype == "int64"
    assert_same(x.ravel()[indices], halve(x, [0, 1]))

    np.save("i.npy", np.asfortranarray(indices.astype(index_type)))
    want = np.zeros_like(x)
    want.ravel()[indices] = y
    unpool = f"{flags} --op max_unpool --indices-in i.npy --output-shape 5,7,3"
    assert_same(poolctl.pool(y, unpool), want)


def test_gradient(poolctl):
    np.save("g.npy", np.array([10, 20, 30], "float32"))
    x = np.array([1, 5, 2, 3], "float32")
    flags = "--layout W --kernel 2 --op max_grad --grad g.npy"
    assert_same(poolctl.pool(x, flags), np.array([0, 30, 0, 30], "float32"))
    np.save("g.npy", np.zeros(3))
    error = poolctl.fail(f"pool x.npy -o z.npy {flags}")
    assert "g.npy is float64 of shape [3]; it must be float32 of shape [3]" in error


@pytest.mark.parametrize(
    "flags, status, cause",
    [
        ("--kernel 2", 1, "--layout is missing"),
        ("--kernel 2 --layout NCHW", 1, "[4, 4], but --layout NCHW names 4 axes"),
        ("--kernel 2 --layout channels_last", 1, "as in --layout HW"),
        ("--kernel 2 --layout HCW", 2, '--layout is "HCW"'),
        ("--kernel 2 --layout HH", 2, '--layout is "HH"'),
        ("--layout HW", 1, "give --kernel, --global or --adaptive"),
        ("--layout HW --kernel 2.5", 2, '--kernel is "2.5"'),
        ("--layout HW --kernel 5", 1, "kernel"),
        ("--layout HW --kernel 2 --pads 1,1,1", 1, "--pads is [1, 1, 1]"),
        ("--layout HW --kernel 2 --pads 1 --pads-after 1", 2, "excludes"),
        ("--layout HW --kernel 2 --global", 2, "excludes"),
        ("--layout HW --global --strides 2", 2, "--strides requires --kernel"),
        ("--layout HW --global --op mean", 2, "max, average, lp"),
        ("--layout HW --global --indices per_plane", 1, "needs --indices-out"),
        ("--layout HW --global --indices-out i.npy", 1, "--indices CONVENTION"),
        ("--layout HW --global --indices per_plane --indices-out ./y.npy", 1, "name two files"),
        ("--layout HW --global --op max_grad", 1, "needs --grad"),
        ("--layout HW --global --timeout soon", 2, '--timeout is "soon"'),
        ("--layout HW --global --tls-cert c.pem", 2, "--tls-key"),
    ],
)
def test_bad_flags(poolctl, flags, status, cause):
    np.save("x.npy", np.zeros((4, 4)))
    assert cause in poolctl.fail(f"pool x.npy -o y.npy {flags}", status=status)


def test_shape(poolctl):
    out, _ = poolctl.run(f"shape --layout NCHW {HALVE}", SAMPLE)
    assert out == b"shape: [1, 1, 2, 2]\ndtype: float32\npads_before: [0, 0]\npads_after: [0, 0]\n"
    line = "shape --shape 7x8x3 --dtype int8 --layout HWC --kernel 3 --strides 2 --json"
    want = {"shape": [4, 4, 3], "dtype": "int8", "pads_before": [1, 0], "pads_after": [1, 1]}
    for where in ["", "--offline --server unix:absent"]:
        assert json.loads(poolctl.run(f"{line} --auto-pad same_upper {where}")[0]) == want


def test_info(poolctl, start_server):
    server = start_server("--threads", 3, "--max-message-size", "2MiB")
    info = json.loads(poolctl.run(f"info --json --server {server.address}")[0])
    assert (info["threads"], info["max_message_bytes"]) == (3, 2 << 20)
    assert f"simd={info['simd_target']}" in server.log()
    assert poolctl.run("--version")[0].decode() == f"poolctl {info['version']}\n"
    assert b"max_message_bytes: 2097152 (2 MiB)" in poolctl.run("info --server", server.address)[0]


@pytest.mark.parametrize("command", ["pool x.npy -o y.npy", "shape x.npy", "load --shape 4"])
def test_absent_server(poolctl, command):
    np.save("x.npy", np.zeros(4))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        error = poolctl.fail(f"{command} --layout W --global --server {address}")
    assert f"no answer from {address}" in error


def test_server_of_another_service(poolctl, start_server):
    address = start_server("--health-listen", "127.0.0.1:0").health_address
    assert f'{address} answered "UNIMPLEMENTED' in poolctl.fail(f"info --server {address}")


def test_silent_server(poolctl):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = poolctl.fail(f"info --timeout 0.2 --server 127.0.0.1:{silent.getsockname()[1]}")
    assert "no answer from" in error


def test_mutual_tls(poolctl, start_server):
    for name in ["poold", "caller", "stranger"]:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
            f"-keyout {name}.key -out {name}.pem -subj /CN={name} "
            f"-addext subjectAltName=DNS:{name}.test"
        )
        subprocess.run(command.split(), check=True, capture_output=True)
    server = start_server(
        *"--tls-cert poold.pem --tls-key poold.key --tls-client-ca caller.pem".split()
    )
    plain = f"--server {server.address}"
    trust = f"{plain} --tls-ca poold.pem --tls-server-name poold.test"
    caller = "--tls-cert caller.pem --tls-key caller.key"
    assert poolctl.pool(np.arange(4), f"--layout W --global {trust} {caller}").tolist() == [3]
    for flags in [
        plain,
        trust,
        f"{trust} --tls-cert stranger.pem --tls-key stranger.key",
        f"{plain} --tls-ca stranger.pem --tls-server-name poold.test {caller}",
    ]:
        assert "TLS" in poolctl.fail(f"info {flags}")
    # The shared server speaks plaintext, which none of these may settle for.
    assert "TLS" in poolctl.fail("info --tls --tls-ca poold.pem")
    assert "absent.pem" in poolctl.fail("info --tls-ca absent.pem")
    assert "--tls-ca is empty" in poolctl.fail("info --tls-ca", "", status=2)
