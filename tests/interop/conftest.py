"""Clients of both kinds behind one blocking face, and a scripted stand-in for the server."""

import asyncio
import inspect
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import poold
import pytest


class Awaited:
    """Runs each call of an AsyncClient to its end."""

    def __init__(self, client, loop):
        self._client, self._loop = client, loop

    def __getattr__(self, name):
        def call(*args, **kwargs):
            pending = getattr(self._client, name)(*args, **kwargs)
            assert inspect.iscoroutine(pending)
            return self._loop.run_until_complete(pending)

        return call


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def loop():
    made = asyncio.new_event_loop()
    yield made
    made.close()


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, loop, start_server):
    """connect(address, **options) returns a client that is closed when the test ends.

    That is before start_server's servers stop, which would wait seconds for an idle client.
    """

    def make(address, **options):
        if request.param == "blocking":
            made = poold.Client(address, **options)
        else:
            made = Awaited(poold.AsyncClient(address, **options), loop)
        request.addfinalizer(made.close)
        return made

    return make


@pytest.fixture
def client(connect, server):
    return connect(server.address)


@pytest.fixture
def freeze():
    """freeze(server) returns once the server has stopped running; SIGCONT resumes it."""

    def stop(server):
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.pid, os.WUNTRACED)

    return stop


class Scripted(grpc.GenericRpcHandler):
    """Answers each call with the next of `script`, and keeps the last for all that follow.

    An entry is the reply's bytes, or (status code, message, pushback in ms or None).
    """

    def __init__(self, script):
        self._script = script
        self.times, self.requests, self.headers = [], [], []
        self.server = grpc.server(ThreadPoolExecutor(2), [self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def service(self, details):
        return grpc.unary_unary_rpc_method_handler(self._answer)

    def _answer(self, request, context):
        entry = self._script[min(len(self.times), len(self._script) - 1)]
        self.times.append(time.monotonic())
        self.requests.append(request)
        self.headers.append(dict(context.invocation_metadata()))
        if isinstance(entry, bytes):
            return entry
        code, message, pushback = entry
        if pushback is not None:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", str(pushback))])
        context.abort(code, message)


@pytest.fixture
def scripted(request):
    """scripted(*entries) starts a Scripted on loopback."""

    def start(*script):
        started = Scripted(script)
        request.addfinalizer(lambda: started.server.stop(0).wait())
        return started

    return start
