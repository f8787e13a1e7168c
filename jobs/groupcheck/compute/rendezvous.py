"""Where the ranks find each other: in a private file on one machine, or at a port of the first one's interface.

torchrun is not used, because its store listens on every interface and it unpickles what that holds. These stores
carry only the addresses that gloo and NCCL exchange. This module does not import torch until a rank asks for its store.
"""

import os
import socket
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch.distributed import Store

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
STORE_FILE = "GROUPCHECK_STORE_FILE"
_HOST, _PORT, _LISTENER = (f"GROUPCHECK_STORE_{name}" for name in ("HOST", "PORT", "LISTENER"))


@dataclass(frozen=True)
class Network:
    """How the ranks of one Spark task reach those of the others."""

    host: str
    port: int
    interface: str | None  # None leaves the choice to gloo and NCCL
    listener: socket.socket | None  # bound to `host` and `port`, in the task of rank 0

    def variables(self) -> dict[str, str]:
        found = {_HOST: self.host, _PORT: str(self.port)} | (bound_to(self.interface) if self.interface else {})
        return found | ({_LISTENER: str(self.listener.fileno())} if self.listener else {})


def bound_to(interface: str) -> dict[str, str]:
    """The variables that keep the sockets of gloo and NCCL on one interface."""
    return dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface)


def open_store(rank: int, count: int) -> "Store | None":
    """Open the store that this rank was started with. Return None under torchrun, whose store torch finds by itself."""
    from torch.distributed import FileStore, TCPStore, default_pg_timeout

    if STORE_FILE in os.environ:
        return FileStore(os.environ[STORE_FILE], count)
    if _HOST in os.environ:
        # Without a socket that is bound already, torch would listen on every interface.
        listener = int(os.environ[_LISTENER]) if rank == 0 else None
        address = os.environ[_HOST], int(os.environ[_PORT])
        return TCPStore(*address, count, rank == 0, default_pg_timeout, master_listen_fd=listener)
    return None
