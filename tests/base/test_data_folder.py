import re
import zlib
from pathlib import Path

from ctxtop.core.agents.settings.stated_windows import stated_window
from ctxtop.core.base.paths import data_home

ROOT = Path(__file__).parents[2]
OLD_FOLDERS = ["history", "listings", "newest", "plans", "prices", "status"]


def write(path, text="{}"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_the_privacy_page_names_everything_that_the_source_puts_in_the_data_folder():
    source = "".join(file.read_text() for file in (ROOT / "src/ctxtop/core").rglob("*.py"))
    names = set(re.findall(r'(?:data_home\(\) / |note_file\()"([^"]+)"', source))
    names |= {f"hook/{kind}" for kind in re.findall(r'note_path\("([^"]+)"', source)}
    assert names >= {"cache.db", "index", "windows", "hook/journals"}
    page = (ROOT / "docs/setup.md").read_text()
    assert [name for name in names if not re.search(f"`{name}/?`", page)] == []


def test_the_cache_folders_of_release_0_2_are_listed_and_purged(ctxtop):
    for name in OLD_FOLDERS:
        write(data_home() / name / "0123456789abcdef")
    users_own = write(data_home() / "history" / "notes.txt")
    listed = ctxtop("sources", "--json").json["caches"]
    assert [(cache["name"], cache["files"]) for cache in listed] == [(name, 1) for name in OLD_FOLDERS]
    assert ctxtop("purge", "--caches", "--json").json["caches"] == listed
    assert sorted(data_home().rglob("*")) == [users_own.parent, users_own]


def test_a_window_stated_under_release_0_2_is_read_and_outlasts_a_purge(ctxtop):
    name = f"{zlib.crc32(b'/a.jsonl'):08x}{zlib.crc32(b'lnosj.a/'):08x}"
    write(data_home() / "windows" / name, '{"model": 1000}')
    assert ctxtop("purge", "--caches").code == 0
    assert stated_window("/a.jsonl", "model") == 1000
