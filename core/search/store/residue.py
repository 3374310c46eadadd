"""A script for `purge`: reads every byte under a folder, and says which files hold any of the given words."""

import os
import sys


def scan(path: str, words: list[bytes]) -> tuple[int, bool]:
    size, found, tail = 0, False, b""
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            text = tail + piece.lower()
            found = found or any(word in text for word in words)
            size, tail = size + len(piece), text[-64:]
    return size, found


if __name__ == "__main__":
    for folder, _, names in os.walk(sys.argv[1]):
        for name in names:
            try:
                print(
                    *scan(os.path.join(folder, name), [word.encode() for word in sys.argv[2:]]), ascii(name)
                )
            except FileNotFoundError:
                continue  # SQLite removes its side files when the last connection closes.
