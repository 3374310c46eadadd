"""A script for `purge`: says which of the words on its input each file under a folder holds."""

import json
import os
import sys

from stringzilla import find  # type: ignore[import-not-found]


def scan(path: str, words: list[str]) -> tuple[int, list[str]]:
    size = 0
    found = set[str]()
    tail = b""
    with open(path, "rb") as file:
        while piece := file.read(1 << 18):
            text = tail + piece.lower()
            found.update(word for word in words if find(text, word.encode()) >= 0)
            size = size + len(piece)
            tail = text[-64:]
    return size, list(found)


if __name__ == "__main__":
    report = []
    words = sys.stdin.read().split()
    for folder, _, names in os.walk(sys.argv[1]):
        for name in names:
            try:
                report.append((name, *scan(os.path.join(folder, name), words)))
            except FileNotFoundError:
                continue  # SQLite removes its side files when the last connection closes.
    print(json.dumps(report))
