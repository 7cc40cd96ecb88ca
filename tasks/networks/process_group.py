"""Joins the workers that train one network into a torch process group."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist

from thyroflow.tasks.core.executor import Rank
from thyroflow.tasks.networks.backbones import own_device

_MEETING = timedelta(minutes=2)
_SILENCE = timedelta(minutes=15)
"""How long a rank waits for the others' next step. A killed one is noticed at once."""


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int
    device: torch.device

    def total(self, value: float) -> float:
        """The sum over the ranks."""
        if self.size == 1:
            return value
        shared = torch.tensor([value], dtype=torch.float64, device=self.device)
        dist.all_reduce(shared)
        return float(shared)

    def from_first(self, content: bytes) -> bytes:
        """What rank 0 passed."""
        length = int(self.total(len(content) if self.rank == 0 else 0))
        if self.size == 1 or length == 0:
            return content
        buffer = bytearray(content if self.rank == 0 else length)
        shared = torch.frombuffer(buffer, dtype=torch.uint8).to(self.device)
        dist.broadcast(shared, 0)
        return shared.cpu().numpy().tobytes()


@contextmanager
def joined(rank: Rank) -> Iterator[ProcessGroup]:
    """NCCL where each rank has its own GPU, else gloo; on CPUs unless all have a GPU."""
    device = own_device()
    if rank.world_size == 1:
        yield ProcessGroup(0, 1, device)
        return
    host, _, port = rank.rendezvous.rpartition(":")
    address = (host.strip("[]"), int(port))
    store = _store(rank, address)
    card = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else "none"
    store.set(f"card/{rank.index}", card)
    cards = {store.get(f"card/{each}") for each in range(rank.world_size)}
    if b"none" in cards:
        device = torch.device("cpu")
    nccl = device.type == "cuda" and len(cards) == rank.world_size
    # Left alone, both listen on whichever interface the machine's name resolves to.
    interface = _interface_towards(address)
    os.environ.update(GLOO_SOCKET_IFNAME=interface, NCCL_SOCKET_IFNAME=f"={interface}")
    # By default NCCL answers a lost rank by ending the process, and with it a healthy worker.
    os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "2"
    dist.init_process_group(
        "nccl" if nccl else "gloo",
        store=store,
        rank=rank.index,
        world_size=rank.world_size,
        timeout=_SILENCE,
        device_id=device if nccl else None,
    )
    try:
        yield ProcessGroup(rank.index, rank.world_size, device)
    finally:
        dist.destroy_process_group()


def _store(rank: Rank, address: tuple[str, int]) -> Any:
    listener = None
    if rank.index == 0:
        # The store's own socket would listen on every interface.
        listener = socket.create_server(address, family=_family(address)).detach()
    return dist.TCPStore(  # type: ignore[attr-defined]
        *address, rank.world_size, rank.index == 0, _MEETING, master_listen_fd=listener
    )


def _family(address: tuple[str, int]) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address[0] else socket.AF_INET


def _interface_towards(address: tuple[str, int]) -> str:
    with socket.socket(_family(address), socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # Picks a route and sends nothing.
        own = probe.getsockname()[0]
    return next(
        str(name)
        for name, addresses in psutil.net_if_addrs().items()
        if any(entry.address.partition("%")[0] == own for entry in addresses)
    )
