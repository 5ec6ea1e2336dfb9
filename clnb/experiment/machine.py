"""What a record says about the machine and the code that made it."""

import json
import os
import platform
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch


@cache
def _processor() -> dict[str, Any]:
    import cpuinfo

    found = cpuinfo.get_cpu_info()
    # A virtual machine may give several generations one name, so the model tells them apart.
    model = f"{found.get('family')}/{found['model']}" if "model" in found else None
    return {"processor": found.get("brand_raw", platform.machine()), "model": model}


def hardware(device: str) -> dict[str, Any]:
    """The processor, its cores, the system, and the GPU if `device` is one."""
    gpu = torch.cuda.get_device_name(device) if device.startswith("cuda") else None
    return {
        **_processor(),
        "cores": os.cpu_count(),
        "gpu": "Apple GPU" if device == "mps" else gpu,
        "system": f"{platform.system()} {platform.machine()}",
    }


def card_is_shared(device: str) -> bool:
    """Whether the driver lists another process on this CUDA card."""
    if not device.startswith("cuda") or not shutil.which("nvidia-smi"):
        return False
    card = f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}"
    command = ["nvidia-smi", card, "--query-compute-apps=pid", "--format=csv,noheader"]
    return len(subprocess.run(command, capture_output=True).stdout.splitlines()) > 1


def versions() -> dict[str, str]:
    """The versions that can move a result."""
    packages = {name: metadata.version(name) for name in ("clnb", "torch", "numpy")}
    return {"python": platform.python_version()} | packages


@cache
def commit() -> str | None:
    """The commit of clnb, with `-dirty` if its code was edited, or `None` if it is not known."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        origin = json.loads(metadata.distribution("clnb").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        return git("rev-parse", "HEAD") + ("-dirty" if git("status", "-s", "--", "clnb") else "")
    except (OSError, subprocess.CalledProcessError):
        return None
