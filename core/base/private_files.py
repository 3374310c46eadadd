"""Folders and logs that only their owner can read. The hook uses these, so they import next to nothing."""

import os


def make_private_folder(folder: str | os.PathLike[str]) -> None:
    """Makes a folder and those missing above it. `os.makedirs` would leave the upper ones open to others."""
    if os.path.isdir(folder):
        return
    parent = os.path.dirname(os.path.abspath(folder))
    if parent != os.path.abspath(folder):
        make_private_folder(parent)
    os.makedirs(folder, 0o700, exist_ok=True)


def append_line(path: str | os.PathLike[str], line: str) -> None:
    """Adds a line in one write, so that the lines of several processes do not mix."""
    with open(path, "ab", buffering=0, opener=private) as file:
        file.write(f"{line}\n".encode())


def private(path: str, flags: int) -> int:
    """An opener for `open`, whose flags include the `O_BINARY` that keeps Windows from changing line ends."""
    return os.open(path, flags, 0o600)
