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

from groupcheck.config.training import TrainingSettings
from groupcheck.errors import InputError
from groupcheck.training.rendezvous import LOOPBACK, Network

_POLL_SECONDS = 0.1


@contextmanager
def network_of(task: BarrierTaskContext, settings: TrainingSettings) -> Iterator[Network]:
    """Agree with the other tasks where the ranks meet. The first task takes the port, and so nobody else can."""
    hosts = [info.address.rpartition(":")[0].strip("[]") for info in task.getTaskInfos()]
    interface = settings.network_interface or (LOOPBACK if len(set(hosts)) == 1 else None)
    host = _address_of(interface) if interface else hosts[0]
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


def _listen(host: str, port: int) -> socket.socket:
    try:
        # IPv4 comes first, as it does for Spark.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda found: found[0])
        return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        reason = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise InputError(
            f"Cannot listen on port {port} of {host}: {reason}. "
            "Choose another training.rendezvousPort or training.networkInterface."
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
