"""Folders that appear whole or not at all, even if the process is killed or the disk fills."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from saplens.errors import SaplensError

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
    for left in (out / UNFINISHED).glob("*/"):
        if is_abandoned(left):
            shutil.rmtree(left, ignore_errors=True)
    with in_use(out / UNFINISHED / uuid.uuid4().hex) as folder:
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def in_use(path: Path) -> Iterator[Path]:
    """Claim a new name before creating it, so that no other run takes it for abandoned."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_suffix(".lock")
    try:
        with FileLock(lock, thread_local=False):
            yield path
    finally:
        with suppress(OSError):
            lock.unlink()


def is_abandoned(path: Path) -> bool:
    """The system frees the lock of a killed process."""
    lock = path.with_suffix(".lock")
    try:
        with FileLock(lock, timeout=0):
            pass
    except OSError:  # held, or another user's
        return False
    with suppress(OSError):
        lock.unlink()
    return True


@contextmanager
def needing_room(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise SaplensError(
            f"There is no room for the run in {out}. Earlier runs are whole. Make room, then"
            " repeat the command with --resume."
        ) from None


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    handle = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
