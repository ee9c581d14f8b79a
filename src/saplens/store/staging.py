"""Folders that appear whole or not at all, even if the process is killed or the disk fills."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

UNFINISHED = ".unfinished"


@contextmanager
def staged(target: Path, out: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `target` once all of it is on disk."""
    with scratch(out) as folder:
        yield folder
        for path in (*folder.rglob("*"), folder):
            _flush(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(target)
        _flush(target.parent)


def discard(folder: Path, out: Path) -> None:
    """Remove a folder so that nobody ever sees half of it."""
    with scratch(out) as bin_, suppress(FileNotFoundError):
        folder.rename(bin_ / folder.name)


@contextmanager
def scratch(out: Path) -> Iterator[Path]:
    """A temporary folder on the disk of `out`. The next one removes what a killed run left."""
    parent = out / UNFINISHED
    parent.mkdir(parents=True, exist_ok=True)
    for left in parent.glob("*/"):
        with suppress(Timeout, PermissionError), _owning(left, timeout=0):
            pass
    with _owning(parent / uuid.uuid4().hex) as folder:
        folder.mkdir()
        yield folder


@contextmanager
def _owning(folder: Path, timeout: float = -1) -> Iterator[Path]:
    """The system frees the lock of a killed process, so a free lock marks an abandoned folder."""
    lock = folder.with_suffix(".lock")
    held = FileLock(lock, timeout=timeout).acquire()
    try:
        with held:
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        with suppress(OSError):
            lock.unlink()


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    handle = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
