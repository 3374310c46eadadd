import json
import re
from pathlib import Path

from ctxtop.core.agents.stated_windows import stated_window
from ctxtop.core.base.cache_files import CACHES
from ctxtop.core.base.paths import data_home
from ctxtop.core.integrations.hook.notes import record_window_once

ROOT = Path(__file__).parents[2]


def test_the_privacy_page_names_everything_that_the_source_puts_in_the_data_folder():
    source = "".join(file.read_text() for file in (ROOT / "src/ctxtop/core").rglob("*.py"))
    names = set(re.findall(r'(?:data_home\(\) / |cache_file\()"([^"]+)"', source))
    names |= {f"hook/{kind}" for kind in re.findall(r'note_path\("([^"]+)"', source)}
    assert names - set(CACHES) == {"index", "sessions", "models.toml", "hook/journals", "hook/tickets"}
    page = (ROOT / "docs/privacy.md").read_text()
    assert [name for name in names if not re.search(f"`{name}/?`", page)] == []


def test_stated_windows_are_listed_and_purged_and_then_recorded_again(ctxtop, project):
    record_window_once("/a.jsonl", "model", 1000)
    assert "windows" in [cache["name"] for cache in json.loads(ctxtop("sources", "--json").out)["caches"]]
    ctxtop("purge", "--caches")
    assert [file for file in data_home().rglob("*") if file.is_file()] == []
    record_window_once("/a.jsonl", "model", 1000)
    assert stated_window("/a.jsonl", "model") == 1000
