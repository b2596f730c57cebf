"""poolctl pool on files as NumPy writes them, on damaged ones, and on large ones."""

import gzip
import io
import os
import pickle
import re
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from arrays import assert_same, halve, random_array

HALVE = "--kernel 2 --strides 2"
POOL = f"pool x.npy -o y.npy --layout HW {HALVE}"


def saved(x, save=np.save):
    file = io.BytesIO()
    save(file, x)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def sparse_array(shape, **options):
    return np.lib.format.open_memmap("x.npy", "w+", "uint8", shape, **options)


@pytest.mark.parametrize("dtype", "f2 f4 f8 i1 u1 i2 u2 i4 i8 >f2 >f4 >f8 >u2 >i8".split())
@pytest.mark.parametrize("order", "CF")
def test_types_and_orders(poolctl, dtype, order):
    x = np.asarray(random_array((2, 1, 5, 70, 33), dtype), order=order)
    assert_same(poolctl.pool(x, f"--layout NCDHW {HALVE}"), halve(x, [2, 3, 4]))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_format_versions(poolctl, version):
    x = random_array((4, 6))
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version=(version, 0))
    poolctl.run(POOL)
    assert_same(np.load("y.npy"), halve(x, [0, 1]))


def test_header_from_another_writer(poolctl):
    header = '{"shape":(2L,2L),"fortran_order":False,"descr":"u1"}\n'
    Path("x.npy").write_bytes(with_header(header, bytes([1, 9, 3, 4])))
    poolctl.run(POOL)
    assert np.load("y.npy").tolist() == [[9]]


@pytest.mark.parametrize("shape", [(0, 3, 4), (1, 1, 2)])
def test_empty_and_tiny_arrays(poolctl, shape):
    x = np.ones(shape, "float32", order="F")
    assert_same(poolctl.pool(x, f"--layout NCW {HALVE}"), halve(x, [2]))


def test_bool_mask(poolctl):
    mask = random_array((8, 8)) > 0.3
    assert_same(poolctl.pool(mask, f"--layout HW {HALVE}"), halve(mask, [0, 1]))
    assert "bool mask" in poolctl.fail(f"{POOL} --op average")


@pytest.mark.parametrize("carrier", ["uint16", "int16", "V2"])
def test_bfloat16(poolctl, carrier):
    def as_bfloat16(values):
        return (np.array(values, "float32").view("uint32") >> 16).astype("uint16").view(carrier)

    y = poolctl.pool(as_bfloat16([-1, -3, 2, -5]), f"--layout W {HALVE} --bfloat16")
    assert_same(y, as_bfloat16([-1, 2]))


GOOD = saved(np.zeros((4, 4), "float32"))
BAD_FILES = {
    "is empty": b"",
    "ends inside its header": GOOD[:40],
    "has 63 bytes of data, but float32 of shape [4, 4] needs 64": GOOD[:-1],
    "goes on after its array": GOOD + GOOD,
    "is not a .npy file": b"1,2,3\n4,5,6\n",
    "format version 4": GOOD[:6] + b"\4" + GOOD[7:],
    "damaged header": GOOD.replace(b"shape", b"sh\npe"),
    "impossible shape": with_header(
        f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**40}, {2**40})}}"
    ),
    ".npz": saved(np.zeros(4), np.savez),
    "gzip": gzip.compress(GOOD),
    "a Python pickle": pickle.dumps(np.zeros(4)),
    "pickled Python objects": saved(np.array([[None]])),
    "structured": saved(np.zeros((4, 4), [("shape", "f4"), ("b", "i4")])),
    'type "c8"': saved(np.zeros((4, 4), "complex64")),
    'type "U1"': saved(np.array([["a"]])),
    "holds uint32": saved(np.zeros((4, 4), "uint32")),
    "add --bfloat16": saved(np.zeros((4, 4), "V2")),
    "has the shape []": saved(np.float32(1)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file_leaves_the_old_output(poolctl, cause):
    Path("x.npy").write_bytes(BAD_FILES[cause])
    Path("y.npy").write_text("old")
    assert re.match(rf"poolctl: x\.npy .*{re.escape(cause)}", poolctl.fail(POOL))
    assert Path("y.npy").read_text() == "old"


def test_bad_paths(poolctl):
    flags = "--layout HW --global"
    assert "a\\x0ab.npy: No such file" in poolctl.fail(f"pool -o y.npy {flags}", "a\nb.npy")
    assert "Is a directory" in poolctl.fail(f"pool . -o y.npy {flags}")
    Path("x.npy").write_bytes(GOOD)
    assert "cannot write no/y.npy: No such file" in poolctl.fail(f"pool x.npy -o no/y.npy {flags}")
    assert "Is a directory" in poolctl.fail(f"pool x.npy -o . {flags}")


def test_pipes(poolctl):
    x = np.asfortranarray(random_array((400, 600)))
    line = f"pool - -o - --layout HW {HALVE}"
    out, _ = poolctl.run(line, stdin=saved(x))
    assert_same(np.load(io.BytesIO(out)), halve(x, [0, 1]))
    assert "standard input is truncated" in poolctl.fail(line, stdin=GOOD[:-1])
    assert "goes on after" in poolctl.fail(line, stdin=GOOD + b"x")


def test_named_pipe_is_written_and_not_replaced(poolctl):
    np.save("x.npy", np.ones((2, 2)))
    os.mkfifo("y.npy")
    with open(os.open("y.npy", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        poolctl.run(POOL)
        assert np.load(io.BytesIO(pipe.read())).tolist() == [[1]]


def test_replacing_keeps_links_and_modes(poolctl):
    x = random_array((4, 4))
    np.save("x.npy", x)
    os.chmod("x.npy", 0o640)
    os.symlink("x.npy", "y.npy")
    poolctl.run(POOL)
    assert_same(np.load("x.npy"), halve(x, [0, 1]))
    assert os.path.islink("y.npy") and os.stat("x.npy").st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "shape, layout, dtype, order",
    [
        ((230, 190, 170), "DHW", ">f4", "C"),
        ((230, 190, 170), "DHW", ">f4", "F"),
        ((4100, 4200, 2), "HWC", "u1", "F"),
    ],
)
def test_streams_past_the_servers_message_limit(poolctl, start_server, shape, layout, dtype, order):
    server = start_server("--max-message-size", "4MiB")
    x = np.asarray(random_array(shape, dtype), order=order)
    convention = "tensorflow --indices-out i.npy"
    y = poolctl.pool(
        x, f"--layout {layout} {HALVE} --indices {convention} --server {server.address}"
    )
    assert_same(y, halve(x, range(len(layout.rstrip("C")))))
    assert_same(y, x.ravel()[np.load("i.npy")])


def test_large_gradient_is_refused_with_the_fix(poolctl):
    np.save("x.npy", np.zeros((600, 600)))
    np.save("g.npy", np.zeros((300, 300)))
    error = poolctl.fail(f"{POOL} --op max_grad --grad g.npy --max-message-size 1MiB")
    assert "max_grad cannot stream" in error and "1 MiB" in error


def test_large_file_takes_little_memory_and_shows_progress(poolctl, terminal, wait_until):
    sparse_array((10000, 30000))[2345, 23456] = 7
    line = "pool x.npy -o y.npy --layout HW --kernel 10 --strides 10"
    process = poolctl.start(line, stderr=terminal.device)
    peaks_kib = []

    def has_ended():
        status = Path(f"/proc/{process.pid}/status").read_text()
        peaks_kib.extend(map(int, re.findall(r"VmHWM:\s+(\d+)", status)))
        return process.poll() is not None

    wait_until(has_ended, timeout=120)
    assert process.returncode == 0
    # A sanitizer holds on to freed memory.
    assert "POOLD_SANITIZED" in os.environ or max(peaks_kib) < 200_000
    assert np.argwhere(np.load("y.npy") == 7).tolist() == [[234, 2345]]
    assert re.fullmatch(r"(\rpooling: \d+% of 286.1 MiB, [^\r]*)+\r\x1b\[K", terminal.text())


@pytest.mark.parametrize("trouble", ["interrupt", "terminate", "server dies", "input shrinks"])
def test_broken_stream_leaves_the_old_output(poolctl, start_server, wait_until, trouble):
    server = start_server()
    sparse_array((200000, 20000))
    Path("y.npy").write_text("old")
    process = poolctl.start(f"{POOL} --timeout 1s --server {server.address}")
    wait_until(lambda: any(draft.stat().st_size > 1000 for draft in Path().glob(".poolctl-*")))
    act, status = {
        "interrupt": (lambda: process.send_signal(signal.SIGINT), -signal.SIGINT),
        "terminate": (process.terminate, -signal.SIGTERM),
        "server dies": (server.kill, 1),
        "input shrinks": (lambda: os.truncate("x.npy", 1000), 1),
    }[trouble]
    act()
    _, err = process.communicate(timeout=60)
    assert (process.returncode, err.count(b"\n")) == (status, status == 1), err
    assert sorted(os.listdir()) == ["x.npy", "y.npy"]
    assert Path("y.npy").read_text() == "old"


def test_output_that_cannot_grow(poolctl):
    sparse_array((1000, 1000))
    error = poolctl.fail(
        POOL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    )
    assert "cannot write y.npy: File too large" in error
