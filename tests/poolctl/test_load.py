"""poolctl load: what it sends, what it counts, and how it reports."""

import contextlib
import json
import re
import signal
import socket
import threading
import time
from pathlib import Path

import pytest

SMALL = "--shape 1,4,16,16 --layout NCHW --kernel 2 --strides 2"
BRIEFLY = "--warmup 0 --duration 0.3"
WINDOW = {"kernel": [3, 2], "strides": 2}
BASE = {"op": "max", "dtype": "float32", "layout": "channels_first", "shape": [2, 3, 8, 6]}


def load(poolctl, flags, status=0):
    return json.loads(poolctl.run(f"load {flags} --json -", status=status)[0])


def start_load(poolctl, server, wait_until, flags):
    """Returns a poolctl whose run has begun."""
    process = poolctl.start(f"load {SMALL} --server {server.address} --warmup 0 --json - {flags}")
    # Past its trial call and its eight callers' first ones, a closed loop has had an answer.
    wait_until(lambda: server.metric("poold_requests_total", method="Pool") > 9)
    return process


def write_workloads(*changes):
    Path("mix.jsonl").write_text("".join(json.dumps(BASE | change) + "\n" for change in changes))


@pytest.mark.parametrize("batch, method", [(1, "Pool"), (5, "PoolBatch")])
def test_counts_agree_with_the_server(poolctl, start_server, wait_until, batch, method):
    server = start_server()
    flags = f"{SMALL} {BRIEFLY} --batch {batch} --connections 2 --server {server.address}"
    report = load(poolctl, flags)
    calls = report["calls"]
    # One more call checks that the server is there.
    wait_until(lambda: server.metric("poold_requests_total") == calls + 1)
    assert server.metric("poold_requests_total", method=method, code="OK") >= calls
    assert server.metric("poold_tensors_total") == calls * batch + 1
    assert (report["errors"], report["errors_by_code"], report["failures"]) == (0, {}, [])
    tensors = round(report["tensors_per_second"] * report["seconds"])
    assert (calls - 8) * batch <= tensors <= calls * batch
    assert report["gigabytes_per_second"] == pytest.approx(tensors * (4096 + 1024) / 0.3e9)
    assert report["answers_checked"] == (calls * batch + 62) // 64
    latency = report["latency_ms"]
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["p999"]


def test_open_loop_keeps_its_schedule(poolctl):
    assert load(poolctl, f"{SMALL} {BRIEFLY} --rate 205")["calls"] == 62
    poisson = f"{SMALL} {BRIEFLY} --rate 1000 --poisson"
    counts = {load(poolctl, f"{poisson} --seed {seed}")["calls"] for seed in range(3)}
    assert len(counts) > 1 and all(230 < count < 370 for count in counts)


def test_warm_up_is_sent_but_not_counted(poolctl, start_server, wait_until):
    server = start_server()
    flags = f"{SMALL} --rate 100 --warmup 0.7 --duration 0.195 --server {server.address}"
    assert 20 <= load(poolctl, flags)["calls"] < 90
    wait_until(lambda: server.metric("poold_requests_total") == 91)


@pytest.mark.parametrize("cap", ["", "--max-in-flight 1"])
def test_pause_shows_in_open_loop_latency(poolctl, start_server, wait_until, cap):
    server = start_server()
    process = start_load(poolctl, server, wait_until, f"--rate 200 --duration 2s {cap}")
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(0.6)  # the pause itself
    server.process.send_signal(signal.SIGCONT)
    report = json.loads(process.communicate(timeout=60)[0])
    # A closed loop would show one slow call. Here, those due in the first 0.2 s are a tenth.
    assert report["calls"] == 400
    assert report["latency_ms"]["p90"] > 300
    assert report["latency_ms"]["max"] > 550


def test_unsent_calls_and_ctrl_c_with_a_stalled_server(poolctl, start_server, wait_until):
    server = start_server()
    process = start_load(poolctl, server, wait_until, "--rate 200 --duration 1m --max-in-flight 3")
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)  # the pause itself
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=20)[0])
    assert (process.returncode, report["interrupted"]) == (130, True)
    assert report["errors_by_code"]["CANCELLED"] == 3
    assert report["errors_by_code"]["NOT_SENT"] == report["errors"] - 3 > 0


def test_ctrl_c_still_reports(poolctl, start_server, wait_until):
    process = start_load(poolctl, start_server(), wait_until, "--duration 1m --html r.html")
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=20)
    report = json.loads(out)
    assert process.returncode == 130 and b"(interrupted)" in err
    assert report["seconds"] < 30 and report["tensors_per_second"] > 0
    assert "Throughput" in Path("r.html").read_text()


def test_errors_are_counted_by_code(poolctl, start_server, wait_until):
    server = start_server()
    process = start_load(poolctl, server, wait_until, "--duration 1s --max-error-rate 0")
    server.kill()
    report = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 3 and "--max-error-rate" in report["failures"][0]
    assert report["errors_by_code"]["UNAVAILABLE"] > 0
    assert sum(report["errors_by_code"].values()) == report["errors"]
    # Eight callers that wait for the next 10 ms tick after each error.
    assert report["errors"] <= 8 * 102


def test_refusals_fail_the_run(poolctl, start_server):
    server = start_server("--max-message-size", "1MiB")
    flags = f"--shape 1000,1000 --layout HW --global {BRIEFLY} --server {server.address}"
    report = load(poolctl, f"{flags} --batch 2", status=3)
    assert report["errors_by_code"] == {"RESOURCE_EXHAUSTED": report["calls"]}
    assert report["latency_ms"]["p99"] is None and report["failures"] == ["no call succeeded"]


def test_wrong_answers_are_noticed(poolctl, server):
    """A proxy spoils a byte of the later replies, which are long runs of 255."""

    def forward(source, sink, spoil_after):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                spoil_after -= len(data)
                run = b"\xff" * 32
                sink.sendall(data.replace(run, b"\0" + run[1:], 1) if spoil_after < 0 else data)

    def proxy(listener):
        host, port = server.address.split(":")
        with listener.accept()[0] as near, socket.create_connection((host, port)) as far:
            threading.Thread(target=forward, args=(far, near, 2000), daemon=True).start()
            forward(near, far, float("inf"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=proxy, args=(listener,), daemon=True).start()
        flags = "--shape 64,64 --dtype uint8 --layout HW --kernel 50 --check-every 2"
        where = f"--server 127.0.0.1:{listener.getsockname()[1]}"
        report = load(poolctl, f"{flags} --warmup 0 --duration 0.5 --rate 40 {where}", status=3)
    assert 0 < report["errors_by_code"]["WRONG_ANSWER"] <= report["answers_checked"] == 10


def test_thresholds(poolctl):
    easy = "--max-p50 1m --max-p99 1m --max-error-rate 0.1% --min-throughput 1"
    out, err = poolctl.run(f"load {SMALL} {BRIEFLY} {easy}")
    assert re.search(rb"throughput +[\d.]+ tensors/s, [\d.]+ GB/s", out) and err == ""
    hard = "--max-p50 1ns --max-p99 1ns --min-throughput 1e9"
    out, _ = poolctl.run(f"load {SMALL} {BRIEFLY} {hard}", status=3)
    assert re.findall(r"FAILED.* (--\S+)", out.decode()) == hard.split()[::2]


def test_sweep(poolctl):
    flags = f"{SMALL} --warmup 0 --duration 0.5 --sweep --sweep-steps 2"
    report = load(poolctl, f"{flags} --rate 2 --max-p99 1m --html r.html")
    assert [step["rate"] for step in report["sweep"]["steps"]] == [2, 4]
    assert report["sweep"]["best_rate"] == report["rate"] == 4
    assert "Latency against load" in Path("r.html").read_text()
    sweep = load(poolctl, f"{flags} --max-p99 1ns", status=3)["sweep"]
    assert sweep["best_rate"] is None and [step["passed"] for step in sweep["steps"]] == [False] * 2


@pytest.mark.parametrize("shared", [False, True])
def test_mix_of_every_operation(poolctl, start_server, shared):
    server = start_server("--shm-socket", "shm.sock")
    conventions = "per_plane onnx_row_major onnx_column_major tensorflow tensorflow_with_batch"
    write_workloads(
        {"window": WINDOW, "indices": "per_plane", "dtype": "int8"},
        {"op": "average", "adaptive": [3, 2], "dtype": "bfloat16", "divisor_override": 2},
        {"op": "lp", "global": True, "p": 3, "dtype": "float16"},
        {"op": "max_grad", "window": WINDOW},
        {"op": "max_unpool", "indices": "tensorflow", "output_shape": [2, 3, 9, 13]},
        *(
            {"op": "max_unpool", "window": WINDOW, "indices": convention, "layout": layout}
            for convention in conventions.split()
            for layout in ["channels_first", "channels_last"]
        ),
    )
    flags = f"--workloads mix.jsonl --server {server.address} --check-every 1"
    flags += " --shm-socket shm.sock" * shared
    report = load(poolctl, f"{flags} --warmup 0 --duration 0.299 --rate 150")
    assert [workload["calls"] for workload in report["workloads"]] == [3] * 15
    assert (report["errors"], report["answers_checked"]) == (0, 30)


def test_shared_memory_needs_no_large_messages(poolctl, start_server):
    server = start_server("--shm-socket", "shm.sock", "--max-message-size", "1MiB")
    flags = f"--shape 1000,1000 --layout HW --kernel 2 --batch 2 --server {server.address}"
    report = load(poolctl, f"{flags} {BRIEFLY} --concurrency 2 --shm-socket shm.sock")
    assert report["errors"] == 0 < report["calls"]


def test_page_is_self_contained_and_keeps_names_as_text(poolctl):
    name = "<script>alert(1)</script> & \x1b[2J"
    write_workloads({"name": name, "global": True}, {"name": "größe", "global": True})
    out, _ = poolctl.run(f"load --workloads mix.jsonl {BRIEFLY} --html r.html --json r.json")
    page = Path("r.html").read_text("utf-8")
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; \\x1b[2J" in page and "größe" in page
    assert page.count("<svg") == 3 and not re.search(r"<script|src=|href=|url\(|\bnan\b", page)
    assert b"\x1b" not in out
    assert json.loads(Path("r.json").read_bytes())["workloads"][0]["name"] == name


def test_progress_on_a_terminal(poolctl, terminal):
    process = poolctl.start(f"load {SMALL} --warmup 0 --duration 1s", stderr=terminal.device)
    assert process.wait(timeout=60) == 0
    assert re.search(r"\r[\d.]+ of 1 s: \d+ tensors/s, p99 [\d.]+ ms, 0 errors", terminal.text())


def test_workloads_as_windows_and_pandas_save_them(poolctl):
    line = json.dumps(BASE | {"window": {"kernel": [2.0, 2.0], "ceil_mode": 1}, "global": None})
    Path("mix.jsonl").write_text(f"\ufeff{line}\r\n \r\n{line}", "utf-8")
    report = load(poolctl, f"--workloads mix.jsonl {BRIEFLY}")
    assert [workload["name"] for workload in report["workloads"]] == ["line 1", "line 3"]


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"window": {"kernel": 2, "stride": 2}}, 'the key "stride" is unknown'),
        ({"window": {"kernel": [2, 2.5]}}, "kernel[1] is 2.5"),
        ({"window": {"kernel": 9}}, "kernel"),
        ({"global": True, "adaptive": 1}, "give only one of"),
        ({"global": True, "layout": None}, "layout is missing"),
        ({"global": "yes"}, 'global is the string "yes"'),
        ({"global": True, "name": "a"}, 'line 1 has the name "a" too'),
    ],
)
def test_bad_workload(poolctl, change, cause):
    write_workloads({"name": "a", "global": True}, change)
    error = poolctl.fail("load --workloads mix.jsonl")
    assert error.startswith("poolctl: mix.jsonl, line 2: ") and cause in error


@pytest.mark.parametrize(
    "line, cause",
    [
        ('{"op": "max", "dtype": "int8", "global": true,}', "column 47, near"),
        ('{"op": "max", "dtype": "int8", "global": true', "column 46, near"),
        ("[", "one whole object per line"),
        ("[]", "give an object"),
        ('{"p": 1e999}', "too large"),
    ],
)
def test_workload_that_is_not_a_json_object(poolctl, line, cause):
    Path("mix.jsonl").write_text(line)
    assert cause in poolctl.fail("load --workloads mix.jsonl")


@pytest.mark.parametrize(
    "flags, status, cause",
    [
        ("", 1, "give --shape or --workloads"),
        ("--workloads absent.jsonl", 1, "No such file"),
        ("--workloads mix.jsonl --kernel 2", 2, "excludes"),
        (f"{SMALL} --rate 5 --concurrency 2", 2, "excludes"),
        (f"{SMALL} --rate 0", 2, '--rate is "0"'),
        (f"{SMALL} --poisson", 2, "--poisson requires --rate"),
        (f"{SMALL} --sweep", 2, "--max-p99"),
        (f"{SMALL} --max-p99 10", 2, "with its unit"),
        (f"{SMALL} --max-error-rate 1", 2, "such as 1%"),
        (f"{SMALL} --json no/r.json", 1, "cannot write no/r.json"),
        (f"{SMALL} --shm-socket absent.sock", 1, "absent.sock"),
        ("--shape 9999999,9999999 --layout HW --global", 1, "use smaller shapes"),
    ],
)
def test_bad_flags(poolctl, flags, status, cause):
    assert cause in poolctl.fail(f"load {flags}", status=status)
