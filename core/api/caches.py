"""Listing and deleting the files that ctxtop keeps for all projects and can do without."""

import os
from pathlib import Path

from ctxtop.core.base.cache import cache_path, delete_cache
from ctxtop.core.base.notes import files_in
from ctxtop.core.base.paths import NO_FILE, data_home, file_stamp
from ctxtop.core.search.store.catalog import storable
from ctxtop.core.views.sources import Cache, CacheList

__all__ = ["list_caches", "purge_caches"]

_FILE_HOLDS = "figures worked out from sessions, and filters that speed up a search of them"
_FOLDERS = {
    "evictions": "the labels of kept-out results that have expired or made room, for a miss to name",
    "masking-rules": "the compiled rules that find credentials",
}


def list_caches() -> list[Cache]:
    """Those that exist."""
    caches = []
    if (stamp := file_stamp(cache_path())) != NO_FILE:
        caches.append(_described(cache_path(), _FILE_HOLDS, [stamp.size]))
    for name, holds in _FOLDERS.items():
        if files := files_in(data_home() / name):
            caches.append(_described(data_home() / name, holds, [status.st_size for _, status in files]))
    return caches


def purge_caches(*, of_search: bool = False) -> CacheList:
    """Deletes every cache, or with `of_search` those that show what was searched. Returns what they were."""
    caches = [cache for cache in list_caches() if not (of_search and cache.name == "masking-rules")]
    delete_cache()
    for cache in caches:
        if cache.name in _FOLDERS:
            for file, _ in files_in(data_home() / cache.name):
                file.unlink(missing_ok=True)
    return CacheList(caches=caches)


def _described(path: Path, holds: str, sizes: list[int]) -> Cache:
    return Cache(
        name=path.name, holds=holds, path=storable(os.fspath(path)), files=len(sizes), size=sum(sizes)
    )
