"""Running in Colab, which may hand out no GPU and wipes its disk when it disconnects."""

import importlib.util
import zipfile
from pathlib import Path

from clnb.errors import InputError
from clnb.experiment.machine import hardware
from clnb.experiment.records import read_folder, record_path, record_text
from clnb.files import DEFAULT_FOLDER, atomic
from clnb.runtime import Runtime

DRIVE = "/content/drive"


def in_colab() -> bool:
    """Whether this is a Colab runtime."""
    return bool(importlib.util.find_spec("google") and importlib.util.find_spec("google.colab"))


def on_drive(folder: str | None = None) -> str:
    """Mount the user's Google Drive, and give a folder on it for records and checkpoints."""
    if not in_colab():
        raise InputError("drive=True works only in Colab. Elsewhere, set results_dir.")
    importlib.import_module("google.colab.drive").mount(DRIVE)
    return str(Path(DRIVE, "MyDrive", "clnb", folder or DEFAULT_FOLDER))


def describe_device(device: str | None = None) -> str:
    """Which device a run would get, and how to get a better one."""
    chosen = Runtime.choose(device).device
    about = hardware(chosen)
    advice = " For a GPU: Runtime, Change runtime type." if chosen == "cpu" and in_colab() else ""
    return f"Device: {chosen} ({about['gpu'] or about['processor']}).{advice}"


def pack(results: str | Path, archive: str | Path) -> int:
    """Write a folder's records, and nothing else of it, to a zip file. Returns their number."""
    records = read_folder(Path(results).expanduser()).records
    with atomic(archive) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as packed:
        for record in records:
            packed.writestr(record_path("", record).as_posix(), record_text(record))
    return len(records)
