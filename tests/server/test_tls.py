"""TLS and mutual TLS in the server, and in the client library by way of poolctl."""

import contextlib
import os
import subprocess

import grpc
import pytest
from callers import Code, failure


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A directory with the authorities `ours` and `theirs`, and a server and a client of each."""
    directory = tmp_path_factory.mktemp("pem")

    def issue(name, options=""):
        command = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)

    for authority in ("ours", "theirs"):
        issue(authority)
        signed = f"-CA {authority}.crt -CAkey {authority}.key -addext basicConstraints=CA:FALSE"
        issue(f"{authority}-server", f"{signed} -addext subjectAltName=IP:127.0.0.1")
        issue(f"{authority}-client", signed)
    return directory


def identity(stem):
    return ["--tls-cert", f"{stem}.crt", "--tls-key", f"{stem}.key"]


def credentials(pem, authority, client=None):
    files = [f"{authority}.crt"] + ([f"{client}.key", f"{client}.crt"] if client else [])
    return grpc.ssl_channel_credentials(*((pem / file).read_bytes() for file in files))


def turned_away(connection):
    return failure(Code.UNAVAILABLE, connection.method("GetServerInfo"), b"")


def test_tls_serves_no_plaintext_but_on_the_health_port(start_server, connect, pem):
    server = start_server(*identity(pem / "ours-server"), "--health-listen", "127.0.0.1:0")
    assert connect(server, credentials(pem, "ours")).pools_rightly(1 << 20)
    turned_away(connect(server))
    turned_away(connect(server, credentials(pem, "theirs")))
    assert connect(server.health_address).serving()


def test_mutual_tls_turns_strangers_away(start_server, connect, pem):
    server = start_server(*identity(pem / "ours-server"), "--tls-client-ca", pem / "ours.crt")
    assert connect(server, credentials(pem, "ours", "ours-client")).pools_rightly()
    turned_away(connect(server, credentials(pem, "ours")))
    turned_away(connect(server, credentials(pem, "ours", "theirs-client")))


def test_the_client_library_shows_and_checks_certificates(start_server, bin_dir, pem):
    server = start_server(*identity(pem / "ours-server"), "--tls-client-ca", pem / "ours.crt")

    def connects(authority, client):
        command = [bin_dir / "poolctl", "info", "--server", server.address, "--timeout", "1s"]
        command += ["--tls-ca", pem / f"{authority}.crt", *identity(pem / f"{client}-client")]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert connects("ours", "ours")
    assert not connects("ours", "theirs") and not connects("theirs", "ours")


def test_certificates_are_reloaded(start_server, connect, wait_until, pem, tmp_path):
    def install(authority):
        (tmp_path / authority).mkdir()
        for name, file in [("s.crt", "-server.crt"), ("s.key", "-server.key"), ("ca.crt", ".crt")]:
            (tmp_path / authority / name).symlink_to(pem / f"{authority}{file}")
        (tmp_path / "next").symlink_to(authority)
        (tmp_path / "next").rename(tmp_path / "live")

    def admits(authority):
        connection = connect(server, credentials(pem, authority, f"{authority}-client"))
        with contextlib.closing(connection):
            return connection.method("GetServerInfo").future(b"").exception() is None

    install("ours")
    live = tmp_path / "live"
    server = start_server(*identity(live / "s"), "--tls-client-ca", live / "ca.crt")
    assert admits("ours")
    install("theirs")
    wait_until(lambda: admits("theirs"), "the new certificates")
    assert not admits("ours")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"CERT": "ours-server.crt"}, "without its key"),
        ({"KEY": "ours-server.key"}, "without its certificate"),
        ({"CLIENT_CA": "ours.crt"}, "--tls-cert and --tls-key"),
        ({"CERT": "absent.crt", "KEY": "ours.key"}, "absent.crt"),
        ({"CERT": "ours.key", "KEY": "ours.crt"}, "PEM certificate"),
        ({"CERT": "ours.crt", "KEY": "theirs.key"}, "certificate's own key"),
        ({"CERT": "ours.crt", "KEY": "ours.key", "CLIENT_CA": "ours.key"}, "CA file"),
        ({"CERT": "ours.crt", "KEY": "ours.key", "CLIENT_CA": ""}, "empty"),
    ],
)
def test_bad_settings_stop_start_up(bin_dir, pem, settings, words):
    env = os.environ | {f"POOLD_TLS_{name}": value for name, value in settings.items()}
    command = [bin_dir / "poold", "--listen=127.0.0.1:0", "--metrics-listen=off"]
    result = subprocess.run(command, env=env, cwd=pem, capture_output=True, text=True, timeout=30)
    assert result.returncode in (1, 2) and words in result.stderr
