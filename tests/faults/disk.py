"""A small disk that only this process and its children can see, so that filling it harms nothing else."""

import ctypes
import errno
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

_CLONE_NEWNS = 0x20000


@contextmanager
def own_disk(mebibytes):
    """A tmpfs in a new mount namespace, where the calling thread then stays. Without that right, a plain folder."""
    with tempfile.TemporaryDirectory(prefix="slipstream-disk-") as folder:
        if ctypes.CDLL(None).unshare(_CLONE_NEWNS) != 0:
            Path(folder).chmod(0o755)  # servers run under accounts of their own
            yield Path(folder)
            return
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    """Gives a function that takes whatever space has been freed since."""
    assert disk.is_mount()
    with (disk / "filler").open("ab", buffering=0) as filler:

        def top_up():
            try:
                while True:
                    filler.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

        try:
            top_up()
            yield top_up
        finally:
            os.truncate(filler.fileno(), 0)
