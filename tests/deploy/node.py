"""Stands in for a kubelet: runs a pod's containers under chroot in the image's file tree.

Arguments, environment, user, mounts and probes come from the pod and the Dockerfile. Only the
addresses differ: a wildcard becomes loopback, and each port a free one. Limits appear in the
cgroup files, but nothing enforces them.
"""

import json
import os
import re
import shutil
import socket
import threading
from contextlib import contextmanager

import grpc
from tools import DEPLOY, background, free_ports

PORTS = (50051, 50052, 9464)


def dockerfile(instruction):
    """The argument of an instruction of the Dockerfile's last stage."""
    stage = (DEPLOY / "Dockerfile").read_text().split("\nFROM ")[-1]
    return re.search(rf"^{instruction} (.*)$", stage, re.MULTILINE)[1]


def write_cgroup_files(root, limits):
    def amount(quantity):
        number, unit = re.fullmatch(r"(\d+)(\D*)", str(quantity)).groups()
        return int(number) * {"m": 0.001, "": 1, "Mi": 2**20, "Gi": 2**30}[unit]

    for path, text in {
        "proc/self/cgroup": "0::/",
        "sys/fs/cgroup/cpu.max": f"{round(amount(limits['cpu']) * 100000)} 100000",
        "sys/fs/cgroup/memory.max": amount(limits["memory"]),
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")


@contextmanager
def cluster_dns(names):
    """Answers on 127.0.0.1:53 that each of `names` is 127.0.0.1, and that no other exists."""
    server = socket.socket(type=socket.SOCK_DGRAM)

    def answer():
        while (received := server.recvfrom(512))[0]:
            query, caller = received
            end = query.index(0, 12)
            known = re.sub(rb"[\0-\x1f]", b".", query[13:end]).decode().lower() in names
            count = known and query[end + 1 : end + 3] == b"\0\1"
            header = query[:2] + bytes([0x85, 0x80 if known else 0x83, 0, 1, 0, count, 0, 0, 0, 0])
            record = bytes([0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 5, 0, 4, 127, 0, 0, 1])
            server.sendto(header + query[12 : end + 5] + record * count, caller)

    with server:
        server.bind(("127.0.0.1", 53))
        thread = threading.Thread(target=answer)
        thread.start()
        try:
            yield
        finally:
            server.sendto(b"", server.getsockname())
            thread.join()


class Container:
    def __init__(self, process, spec, log_file, ports):
        self.process, self.spec, self._log_file, self._ports = process, spec, log_file, ports

    def log(self):
        return self._log_file.read_text()

    def passes(self, probe):
        """Whether a probe of the container, such as "readinessProbe", succeeds now."""
        assert self.process.poll() is None, self.log()
        target = self.spec[probe]["grpc"]
        service = target.get("service", "").encode()
        address = f"127.0.0.1:{self._ports[target['port']]}"
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            check = channel.unary_unary("/grpc.health.v1.Health/Check")
            try:
                return check(bytes([0x0A, len(service)]) + service, timeout=5) == b"\x08\x01"
            except grpc.RpcError:
                return False

    def output(self):
        """Waits for the container to succeed, and returns its log."""
        assert self.process.wait(timeout=60) == 0, self.log()
        return self.log()


class Node:
    """Containers end when `stack` closes. `secrets` maps a Secret's name to its directory."""

    def __init__(self, tree, directory, secrets, stack):
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self._directory, self._secrets, self._stack = directory, secrets, stack
        self._tree = tree
        self._roots = {}

    def start(self, pod, name):
        (spec,) = (
            c for c in pod["containers"] + pod.get("initContainers", []) if c["name"] == name
        )
        user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
        root = self._root(pod)
        self._mount(pod, spec, root)
        write_cgroup_files(root, spec["resources"]["limits"])
        env = dict(pair.split("=") for pair in dockerfile("ENV").split())
        env |= {variable["name"]: variable["value"] for variable in spec.get("env", [])}
        command = spec.get("command", json.loads(dockerfile("ENTRYPOINT"))) + spec["args"]
        log_file = root.with_name(f"{root.name}-{name}.log")
        process = background(
            [shutil.which("chroot"), f"--userspec={user}", root, *map(self._localize, command)],
            log_file,
            {key: self._localize(value) for key, value in env.items()},
        )
        return Container(self._stack.enter_context(process), spec, log_file, self.ports)

    def _localize(self, text):
        for port, free in self.ports.items():
            text = text.replace(f":{port}", f":{free}")
        return text.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "127.0.0.1:")

    def _root(self, pod):
        """A pod's own copy of the tree. Its containers share it, and so their volumes."""
        key = json.dumps(pod)
        if key not in self._roots:
            root = self._roots[key] = self._directory / f"pod{len(self._roots)}"
            shutil.copytree(self._tree, root, copy_function=os.link)
            resolver = "nameserver 127.0.0.1\nsearch cluster.local\noptions ndots:5\n"
            (root / "etc/resolv.conf").write_text(resolver)
            # A container runtime supplies this device, and current Abseil reads its seeds there.
            (root / "dev").mkdir()
            (root / "dev/urandom").write_bytes(os.urandom(1 << 16))
        return self._roots[key]

    def _mount(self, pod, spec, root):
        for mount in spec.get("volumeMounts", []):
            (volume,) = (v for v in pod["volumes"] if v["name"] == mount["name"])
            target = root / mount["mountPath"].lstrip("/")
            target.mkdir(parents=True, exist_ok=True)
            if "emptyDir" in volume:
                target.chmod(0o777)
                continue
            source = self._secrets[volume["secret"]["secretName"]]
            every_key = [{"key": file.name, "path": file.name} for file in source.iterdir()]
            for item in volume["secret"].get("items", every_key):
                shutil.copyfile(source / item["key"], target / item["path"])
                (target / item["path"]).chmod(volume["secret"].get("defaultMode", 0o644))
