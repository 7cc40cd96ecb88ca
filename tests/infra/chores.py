"""Functions for workers to run. They import little, so that a new process is quick to start."""

import ctypes
import os
import signal
import socket
import time
from pathlib import Path


def first_time(folder, name):
    try:
        Path(folder, str(name)).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def misbehave(folder, item):
    if item == "crash":
        ctypes.string_at(0)
    elif item == "hang":
        ctypes.PyDLL(None).sleep(3600)  # Holds the GIL.
    elif item == "leak":
        hoard = []
        while len(hoard) < 200:
            hoard.append(b"x" * 10**7)
            time.sleep(0.005)
    elif item == "allocate":
        bytearray(2**60)
    elif item == "unlucky" and (first_time(folder, 1) or first_time(folder, 2)):
        os.kill(os.getpid(), signal.SIGKILL)
    elif str(item).startswith("MRN"):
        raise LookupError(f"no such patient: {item}")
    return item


def linger(folder, item):
    Path(folder, f"pid-{os.getpid()}").touch()
    time.sleep(3600)


def where(folder, item):
    """The worker that ran this, once `folder` has a file named `go`."""
    Path(folder, f"started-{item}").touch()
    while not Path(folder, "go").exists():
        time.sleep(0.02)
    time.sleep(0.05)
    return os.getppid()


class Counted:
    """Leaves a file in `folder` each time that it is unpickled."""

    def __init__(self, folder, size):
        self.folder, self.ballast = folder, bytes(size)

    def __setstate__(self, state):
        self.__dict__.update(state)
        Path(self.folder, f"{os.getpid()}-{time.time_ns()}").touch()


def pid(shared, item):
    return os.getpid()


def variable(shared, name):
    return os.environ.get(name)


def add_up(folder, job, rank, size, rendezvous, log_metric):
    """A collective over a socket: rank 0 returns the group's size and the sum of its ranks."""
    if job == "dies" and rank == 1 and first_time(folder, "death"):
        os.kill(os.getpid(), signal.SIGKILL)
    if job == "raises" and rank == 1:
        raise ValueError("a bad batch")
    if job == "always dies":
        os.abort()
    total = 0
    host, _, port = rendezvous.partition(":")
    if rank == 0 and size > 1:
        with socket.create_server((host, int(port))) as listener:
            total = sum(listener.accept()[0].recv(1)[0] for _ in range(size - 1))
    while rank:
        try:
            socket.create_connection((host, int(port))).send(bytes([rank]))
            return None
        except ConnectionRefusedError:
            time.sleep(0.02)
    log_metric("total", total, 7)
    while job == "waits" and not Path(folder, "heard").exists():
        time.sleep(0.02)
    return job, size, total


def train(folder, job, rank, size, rendezvous, log_metric):
    """Holds its process until `folder` has a file named `go`."""
    where(folder, f"{job}-{rank}-{os.getpid()}")
    return job


def all_reduce(shared, job, rank, size, rendezvous, log_metric):
    import torch
    import torch.distributed as group

    group.init_process_group("gloo", f"tcp://{rendezvous}", rank=rank, world_size=size)
    value = torch.tensor(rank + 1.0)
    group.all_reduce(value)
    group.destroy_process_group()
    return value.item(), torch.get_num_threads()


def fill_gpu(message, item):
    """Raises as torch does on a full card."""
    if item == "large":
        raise RuntimeError(message)
    return item


def meeting_place(shared, job, rank, size, rendezvous, log_metric):
    return size, rendezvous.partition(":")[0]
