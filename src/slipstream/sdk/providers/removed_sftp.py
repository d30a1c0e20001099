"""What the sftp provider has dropped."""

from pathlib import PurePosixPath
from typing import Any


def make_intermediate_dirs(sftp_client: Any, remote_directory: str) -> None:
    """Leaves the client in that folder."""
    for part in PurePosixPath(remote_directory).parts:
        try:
            sftp_client.chdir(part)
        except OSError:
            sftp_client.mkdir(part)
            sftp_client.chdir(part)
