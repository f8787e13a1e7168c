"""What listens on a cluster during training, each on one address: the ranks' store, and the driver's log server."""

import os
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import psutil
from pyspark import BarrierTaskContext
from pyspark.ml.torch.log_communication import LogStreamingServer, WriteLogToStdout  # type: ignore[attr-defined]

from groupcheck.compute.rendezvous import LOOPBACK, Network
from groupcheck.config.training import TrainingSettings
from groupcheck.errors import InputError

_POLL_SECONDS = 0.1


@contextmanager
def network_of(task: BarrierTaskContext, settings: TrainingSettings) -> Iterator[Network]:
    """Agree with the other tasks where the ranks meet. The first task takes the port, and so nobody else can."""
    hosts = [info.address.rpartition(":")[0].strip("[]") for info in task.getTaskInfos()]
    elsewhere = [host for host in hosts if host != hosts[task.partitionId()]]
    interface = settings.network_interface or (None if elsewhere else LOOPBACK)
    host = _address_of(interface) if interface else _address_facing(elsewhere[0])
    with _listen(host, settings.rendezvous_port or 0) if task.partitionId() == 0 else nullcontext() as listener:
        host, _, port = task.allGather(f"{host} {listener.getsockname()[1]}" if listener else "")[0].partition(" ")
        yield Network(host, int(port), interface, listener)


def _address_of(interface: str) -> str:
    ipv4 = {
        name: address.address
        for name, addresses in psutil.net_if_addrs().items()
        for address in reversed(addresses)
        if address.family == socket.AF_INET
    }
    if interface not in ipv4:
        raise InputError(
            f"{socket.gethostname()} has no IPv4 interface {interface}. "
            f"Set training.networkInterface to one that every machine has; this one has {', '.join(ipv4)}."
        )
    return ipv4[interface]


def _address_facing(peer: str) -> str:
    """This machine's address on the way to another. Its own name will not do, as that often resolves to loopback."""
    family, *_, address = min(socket.getaddrinfo(peer, 9), key=lambda found: found[0])  # IPv4 first, as for Spark
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # which only looks up the route, and sends nothing
        return probe.getsockname()[0]


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(
            f"Cannot listen on port {port} of {socket.gethostname()}: {reason}. Choose another training.rendezvousPort."
        ) from None


class _Server(socketserver.ThreadingTCPServer):
    is_active = True  # until LogStreamingServer.shutdown


class LogServer(LogStreamingServer):
    """TorchDistributor's server for the ranks' output, on the driver's address rather than on every interface."""

    def __init__(self, bind_address: str | None) -> None:
        super().__init__()
        self._bind_address = bind_address

    def start(self, spark_host_address: str = "") -> None:
        self.server = _Server((self._bind_address or spark_host_address, 0), WriteLogToStdout)
        self.port = self.server.server_address[1]
        self.serve_thread = threading.Thread(target=self._serve, args=(self.server,), daemon=True)
        self.serve_thread.start()

    @staticmethod
    def _serve(server: socketserver.BaseServer) -> None:
        with server:
            server.serve_forever(_POLL_SECONDS)
