import json

import pytest

from ctxtop.core.api import export
from ctxtop.core.api.search import search_page
from ctxtop.core.api.store import index, sources
from ctxtop.core.integrations import demo as shop
from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.store import Store
from tests.tui.driver import NARROW, WIDE, driving


async def search(app, words):
    await app.press("slash")
    await app.type(words)
    await app.press("enter")


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_index_probe_search_export_and_purge_by_keyboard(project, access_log, size):
    async with driving(project, size=size) as app:
        await app.press("i")
        await app.type("acc")
        await app.see("access.log")
        await app.press("right", "enter")
        await app.see("1 source, 69 KB")

        await app.press("p", "enter")
        await app.see("replies held the planted word")

        await search(app, "HTTP checkout_failed")
        await app.see("access.log:351", "on disk only", "checkout_failed payment_timeout")
        await app.press("m", "e")
        await app.see("The 1 marked item")
        await app.type("slice.json")
        await app.press("enter")
        await app.see("Exported 1 item")
        (item,) = json.loads((project / "slice.json").read_text())["items"]
        assert item["text"].startswith(shop.FAILURE)
        assert item["sha256"] == Store.of(project).sources()[0].sha256

        await app.press("8", "down", "x")
        await app.see("This will delete")
        await app.press("enter", "n")
        assert len(Store.of(project).sources()) == 1
        await app.press("x")
        await app.see("This will delete")
        await app.press("y")
        await app.see("✓ Verified")
        await app.press("escape")
        await app.see("Nothing is indexed")
    assert (Store.of(project).sources(), access_log.exists()) == ([], True)


async def test_a_source_is_shared_and_made_private_again(project, access_log):
    index(access_log, project)
    async with driving(project) as app:
        await app.press("8")
        await app.see("1 source, 69 KB")
        await app.press("down", "A")
        await app.see("overrides the agents' own rules")
        await app.press("y")
        await app.see("you, agents", "1 shared of 1 source")
        await app.press("A")
        await app.see("Make access.log private?")
        await app.press("y")
        await app.see("Made access.log private")
    assert sources(project=project).sources[0].visible_to == "owner"


async def test_a_dropped_result_is_found_explained_and_made_searchable(project, path):
    async with driving(project, path) as app:
        await search(app, "checkout_failed")
        await app.see("Bash cat access.log left at call 4")
        await app.press("enter")
        await app.see("Call 2", "ERROR checkout_failed order 88421")
        await app.press("w")
        await app.see("Press a to do that now")
        await app.press("a")
        await app.see("✓ found", "left at call 4")
    assert "88421" in search_page("checkout_failed", project).text


async def test_a_hit_in_the_window_and_a_miss(project, path):
    async with driving(project, path) as app:
        await search(app, "test_refund_rounding")
        await app.see("Bash pytest in the window")
        await search(app, "deadlock")
        await app.see("No match")
        await app.press("w")
        await app.see("✗ absent")


async def test_export_asks_before_replacing_and_can_copy(project, path, monkeypatch):
    monkeypatch.setattr(export, "copy_to_clipboard", lambda export: False)
    (project / "out.md").write_text("mine")
    async with driving(project, path) as app:
        for answer in "ny":
            assert (project / "out.md").read_text() == "mine"
            await app.press("M", "e")
            await app.type("out.md")
            await app.press("enter")
            await app.see("This file exists.")
            await app.press(answer)
        await app.see("Exported")
        assert "test_refund_rounding" in (project / "out.md").read_text()
        await app.press("e", "down", "down", "down", "down", "enter")
        await app.see("Exported 5 calls")
        assert app.app.clipboard.startswith("call,time,model")


async def test_a_slice_from_inside_a_private_key_is_masked(project):
    body = "\n".join(f"{'QUJD' * 15}{number:04}" for number in range(30))
    key = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n"
    index_texts(Store.of(project), [Text("output", key)])
    async with driving(project) as app:
        await search(app, "0015")
        await app.see("output:17")
        await app.press("e")
        await app.type("slice.txt")
        await app.press("enter")
        await app.see("1 credential masked")
    assert "QUJD" not in (project / "slice.txt").read_text()


async def test_another_writers_source_appears_and_its_label_stays_text(project):
    async with driving(project) as app:
        await app.press("8")
        await app.see("Nothing is indexed")
        index_texts(Store.of(project), [Text("[/red] \x1b[2J", "hello")])
        await app.see("[/red] ␛[2J")


async def test_failures_are_messages(project, path):
    Store.of(project).path.parent.mkdir(parents=True)
    Store.of(project).path.write_bytes(b"not a database" * 500)
    async with driving(project, path) as app:
        await search(app, "test_refund_rounding")
        await app.see("Bash pytest in the window", "is corrupt")
        await app.press("p")
        await app.type(".")
        await app.press("enter")
        await app.see("✗ Not probed")


async def test_a_dialog_stays_open_at_a_mistake_and_tab_completes(project, access_log):
    async with driving(project, size=NARROW) as app:
        await app.burst("i\r")
        await app.see("(needed)")
        await app.burst("acc\r")
        await app.see("(not found)")
        await app.burst("\t\r")
        await app.see("1 source, 69 KB")


async def test_a_purge_takes_the_text_out_of_the_viewer_and_the_marks(project, access_log):
    async with driving(project) as app:
        await app.burst("iaccess.log\r")
        await app.see("1 source, 69 KB")
        await search(app, "checkout_failed")
        await app.see("access.log:351")
        await app.press("m", "8", "down", "m")
        await app.see("2 marked", "✔ access.log")
        await app.press("x")
        await app.see("This will delete")
        await app.press("y")
        await app.see("✓ Verified")
        await app.press("escape", "7")
        await app.see("No match")
        await app.miss("88421")
        assert not app.main.workspace.marked


async def test_exported_marks_are_cleared(project, path):
    async with driving(project, path) as app:
        await app.press("M")
        await app.see("1 marked")
        await app.burst("eout.md\r")
        await app.see("Exported")
        assert not app.main.workspace.marked


async def test_with_no_query_it_shows_the_prompts_and_what_has_left_or_is_stored(project, path, access_log):
    index(access_log, project)
    async with driving(project, path) as app:
        await app.see("Your prompts", "Left the window at call 4", "Index 1 source, 69 KB")
        await app.press("5")
        await app.point_at("cat access.log")
        await app.press("enter")
        await app.see("Call 2", "+ Bash cat access.log")


async def test_a_hit_in_a_past_session_opens_it_at_that_call(project, path, other_session):
    async with driving(project, other_session()) as app:
        await app.burst("/test_refund_rounding")
        await app.see("No match", "tab tries past sessions")
        await app.burst("\t\r")
        await app.see("call 5 · a tool result · the model saw it")
        await app.press("y")
        await app.see("Copied")
        assert app.app.clipboard.startswith("claude --resume ")
        await app.press("enter")
        await app.see("past session · Claude Code", "Call 5", "FAILED test_refund_rounding")
        await app.press("escape")
        await app.see("Call 3", "Rename the coupons.")


@pytest.fixture
def stored(project):
    for name in ("docs/a.md", "docs/b.md", "one.log", "two.log"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(f"refund in {name}\n")
    index(project, project)
    return lambda: sorted(source.label for source in Store.of(project).sources())


async def test_a_folder_or_a_pattern_is_searched_as_a_group(project, stored):
    async with driving(project) as app:
        await app.press("8")
        await app.see("docs/ 2 sources")
        await app.point_at("docs/")
        await app.burst("/refund\r")
        await app.see("docs/a.md:1", "docs/b.md:1")
        assert "one.log:1" not in app.text
        await app.press("o", "slash")
        await app.type("refund in:*.log")
        await app.see("one.log:1", "two.log:1")
        await app.miss("docs/a.md:1")


@pytest.mark.parametrize(
    ("rows", "keys", "left"),
    [
        (["docs/"], "x", ["one.log", "two.log"]),
        (["docs/", "one.log"], "x", ["two.log"]),
        ([], "X*.log\r", ["docs/a.md", "docs/b.md"]),
    ],
    ids=["folder", "marked", "pattern"],
)
async def test_a_group_is_purged(project, stored, rows, keys, left):
    async with driving(project) as app:
        await app.press("8")
        await app.see("4 sources")
        for row in rows:
            await app.point_at(row)
            await app.press(*(["m"] if len(rows) > 1 else []))
        await app.burst(keys)
        await app.see(f"Delete {4 - len(left)} sources")
        await app.press("y")
        await app.see("✓ Verified")
    assert stored() == left
