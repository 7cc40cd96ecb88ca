"""Which of this machine's GPUs torch can really use, and why not the others."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

_TRIAL_SECONDS = 120
# torch.cuda.is_available() is also true of a card for which the build has no kernels.
_TRIAL = """
import torch
if not torch.version.cuda:
    raise SystemExit("this build of torch is for CPUs only")
ones = torch.ones(1, 3, 8, 8, device="cuda")
assert torch.nn.functional.conv2d(ones, ones).item() == 192, "it computes wrongly"
print(torch.cuda.get_device_name())
"""
_NO_DEVICE = ("", "-1", "NoDevFiles", "none", "void")


@dataclass(frozen=True)
class Gpu:
    device: str | None
    """As CUDA_VISIBLE_DEVICES names it. None for the first that this process sees."""
    name: str = ""
    fault: str = ""
    """A sentence, if it cannot be used."""


def find() -> list[Gpu]:
    with ThreadPoolExecutor() as threads:
        return list(threads.map(tried, _listed()))


def tried(device: str | None) -> Gpu:
    """Run a convolution on it, in a process of its own, which frees the card when it ends."""
    visible = {} if device is None else {"CUDA_VISIBLE_DEVICES": device}
    try:
        done = subprocess.run(
            [sys.executable, "-Pc", _TRIAL],
            env=os.environ | visible,
            capture_output=True,
            text=True,
            timeout=_TRIAL_SECONDS,
            check=False,
        )
        if done.returncode == 0:
            return Gpu(device, name=done.stdout.strip())
        lines = done.stderr.strip().splitlines() or ["torch crashed"]
        # CUDA's errors end with lines of advice on debugging.
        cause = next((line for line in reversed(lines) if "Error: " in line), lines[-1])
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_TRIAL_SECONDS} s"
    fault = f"A GPU cannot be used ({cause[:200].rstrip('.')}). See GPUs in docs/team.md."
    return Gpu(device, fault=fault)


def _listed() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [device for device in visible.split(",") if device not in _NO_DEVICE]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    # Where the driver is at fault, the trial says how.
    return listed.stdout.split() if listed.returncode == 0 else ["0"]
