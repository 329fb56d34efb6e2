"""Two Linux network namespaces, joined by a link with a set latency.

Each namespace has one TUN interface, and a thread relays the IP packets between them after the
latency. Unlike netem, this needs no kernel module. Bandwidth is not limited.
"""

import fcntl
import os
import select
import struct
import subprocess
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

INTERFACE = "link0"
_MTU = 65000
_TUNSETIFF, _IFF_TUN_NO_PI = 0x400454CA, 0x1001


def _create_namespace(index: int) -> tuple[int, int]:
    """Move this thread to a new namespace; return its descriptor and that of its TUN device."""
    os.unshare(os.CLONE_NEWNET)
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", INTERFACE.encode(), _IFF_TUN_NO_PI))
    commands = f"""link set lo up
        address add 10.0.0.{index + 1}/24 dev {INTERFACE}
        link set {INTERFACE} mtu {_MTU} up"""
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY), device


class DelayedLink:
    """The namespaces and their relay, which last until this process exits.

    Attributes:
        latency: The one-way latency in seconds, which may be changed at any time.
        namespace_paths: The files that another process passes to `enter_namespace`.

    Raises:
        OSError: Without root privileges, ``/dev/net/tun`` or the program ``ip``.
    """

    def __init__(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            namespaces, self._devices = zip(*pool.map(_create_namespace, range(2)), strict=True)
        self.latency = 0.0
        self.namespace_paths = [f"/proc/{os.getpid()}/fd/{fd}" for fd in namespaces]
        threading.Thread(target=self._relay_packets, daemon=True).start()

    def _relay_packets(self) -> None:
        pending: deque[tuple[float, int, bytes]] = deque()
        peers = dict(zip(self._devices, reversed(self._devices), strict=True))
        while True:
            timeout = max(0.0, pending[0][0] - time.monotonic()) if pending else None
            for device in select.select(self._devices, [], [], timeout)[0]:
                deadline = time.monotonic() + self.latency
                pending.append((deadline, peers[device], os.read(device, _MTU)))
            while pending and pending[0][0] <= time.monotonic():
                os.write(*pending.popleft()[1:])


def enter_namespace(path: str) -> None:
    """Move this thread, and the threads that it starts later, to the namespace at ``path``."""
    with open(path) as file:
        os.setns(file, os.CLONE_NEWNET)
    # UCX reads the interfaces from /sys, which shows the namespace that mounted it.
    os.unshare(os.CLONE_NEWNS)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "--types", "sysfs", "sysfs", "/sys"], check=True)
