"""Listing and deleting the files that ctxtop keeps for all projects and can do without."""

import re
from contextlib import suppress
from pathlib import Path

from ctxtop.core.base.cache import cache_path, delete_cache
from ctxtop.core.base.notes import files_in
from ctxtop.core.base.paths import NO_FILE, data_home, file_stamp
from ctxtop.core.search.store.catalog import storable
from ctxtop.core.views.sources import Cache, CacheList

__all__ = ["CacheList", "list_caches", "purge_caches"]

_CACHE_HOLDS = "figures worked out from sessions, and filters that speed up a search of them"
_FOLDERS = {
    "evictions": "the labels of kept-out results that have expired or made room, for a miss to name",
    "masking-rules": "the compiled rules that find credentials",
}
_OLD_FOLDERS = dict.fromkeys(
    ("history", "listings", "newest", "plans", "prices", "status"), "left by ctxtop 0.2.0, and no longer used"
)
# `CTXTOP_HOME` may be a folder where the user has a `history` of their own, so only such names are ours.
_OLD_FILE_NAME = r"[0-9a-f]{16}(\.\d+)?"
_OF_SEARCH = ("cache.db", "evictions", "history")


def list_caches() -> list[Cache]:
    """The caches that exist, with their sizes."""
    caches = []
    if (stamp := file_stamp(cache_path())) != NO_FILE:
        caches.append(_described(cache_path(), _CACHE_HOLDS, [stamp.size]))
    for name, holds in (_FOLDERS | _OLD_FOLDERS).items():
        if sizes := _sizes_in(name):
            caches.append(_described(data_home() / name, holds, list(sizes.values())))
    return caches


def purge_caches(*, of_search: bool = False) -> CacheList:
    """Deletes every cache, or with `of_search` those that serve searches. Returns what they were."""
    caches = [cache for cache in list_caches() if cache.name in _OF_SEARCH or not of_search]
    for cache in caches:
        if cache.name == cache_path().name:
            delete_cache()
            continue
        for file in _sizes_in(cache.name):
            file.unlink(missing_ok=True)
        if cache.name in _OLD_FOLDERS:
            with suppress(OSError):  # It is not empty.
                (data_home() / cache.name).rmdir()
    return CacheList(caches=caches)


def _sizes_in(folder_name: str) -> dict[Path, int]:
    """The size of each of ctxtop's files in a subfolder of the data folder."""
    return {
        file: status.st_size
        for file, status in files_in(data_home() / folder_name)
        if folder_name in _FOLDERS or re.fullmatch(_OLD_FILE_NAME, file.name)
    }


def _described(path: Path, holds: str, sizes: list[int]) -> Cache:
    return Cache(name=path.name, holds=holds, path=storable(str(path)), files=len(sizes), size=sum(sizes))
