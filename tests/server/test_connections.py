"""Balancing over a DNS name, and keepalive pings."""

import socket
import socketserver
import struct
import subprocess
import threading
import time

import pytest

REPLICAS = ["127.0.0.2", "127.0.0.3"]

SHORTEST_KEEPALIVE_S = 5  # kShortestKeepaliveMs in proto/protocol.h
SETTINGS, PING, GOAWAY = 4, 6, 7
ACK = 1
ENHANCE_YOUR_CALM = 11


class DnsHandler(socketserver.BaseRequestHandler):
    """Gives every name the A records REPLICAS, and no others."""

    def handle(self):
        query, sock = self.request
        # The question follows a 12-byte header: a name that ends in a zero, a type and a class.
        question = query[12 : query.index(0, 12) + 5]
        hosts = REPLICAS if question.endswith(struct.pack("!HH", 1, 1)) else []
        reply = query[:2] + struct.pack("!5H", 0x8580, 1, len(hosts), 0, 0) + question
        for host in hosts:
            # 0xC00C points back at the question's name.
            reply += struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(host)
        sock.sendto(reply, self.client_address)


@pytest.fixture
def dns_address():
    with socketserver.UDPServer(("127.0.0.1", 0), DnsHandler) as dns:
        threading.Thread(target=dns.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.1:{dns.server_address[1]}"
        dns.shutdown()


def test_calls_go_to_every_address_of_a_dns_name(start_server, bin_dir, dns_address, wait_until):
    port, servers = 0, []
    for host in REPLICAS:
        # Connections never age, or a client that keeps to one server could reach both in turn.
        servers.append(start_server("--listen", f"{host}:{port}", "--max-connection-age", 0))
        port = servers[0].address.split(":")[1]
    command = [bin_dir / "poolctl", "load", "--server", f"dns://{dns_address}/poold.test:{port}"]
    command += ["--shape", "1,1,8,8", "--layout", "NCHW", "--kernel", "2"]
    command += ["--rate", "100", "--duration", "60s"]

    def both_answer():
        assert load.poll() is None, "poolctl has ended"
        return all(server.metric("poold_requests_total", **pooled) >= 10 for server in servers)

    pooled = {"method": "Pool", "code": "OK"}
    # No environment, so that no proxy or other resolver takes the name elsewhere.
    with subprocess.Popen(command, env={}) as load:
        try:
            wait_until(both_answer, "calls at both servers")
        finally:
            load.kill()


def frame(kind, flags=0, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, 0) + payload


class Http2:
    """Just enough HTTP/2 to ping. It opens no call."""

    def __init__(self, sock, incoming):
        self.send = sock.sendall
        self._incoming = incoming
        self.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS))
        self.expect(SETTINGS)
        self.send(frame(SETTINGS, ACK))
        self.expect(SETTINGS, ACK)

    def expect(self, kind, flags=0):
        """The payload of the next such frame. Others are skipped, but a GOAWAY is a failure."""
        while header := self._incoming.read(9):
            payload = self._incoming.read(int.from_bytes(header[:3], "big"))
            if (header[3], header[4]) == (kind, flags):
                return payload
            assert header[3] != GOAWAY, payload
        pytest.fail("the server closed the connection")


@pytest.fixture
def http2(start_server):
    host, port = start_server("--max-connection-age", 0).address.split(":")
    with socket.create_connection((host, int(port)), 30) as sock, sock.makefile("rb") as incoming:
        yield Http2(sock, incoming)


def test_a_flood_of_pings_is_sent_away(http2):
    http2.send(frame(PING, payload=bytes(8)) * 10)
    goaway = http2.expect(GOAWAY)
    assert goaway[4:] == struct.pack("!I", ENHANCE_YOUR_CALM) + b"too_many_pings"


def test_pings_at_the_permitted_interval_are_accepted_with_no_call_open(http2):
    # The first ping is never early, and gRPC forgives two that are.
    for number in range(4):
        if number:
            # Counted from the last acknowledgement, so a delay can only lengthen the gap.
            time.sleep(SHORTEST_KEEPALIVE_S + 0.1)
        payload = number.to_bytes(8, "big")
        http2.send(frame(PING, payload=payload))
        assert http2.expect(PING, ACK) == payload
    # gRPC also acknowledges the ping that it objects to, so see that no GOAWAY follows.
    http2.send(frame(SETTINGS))
    http2.expect(SETTINGS, ACK)
