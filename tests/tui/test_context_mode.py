"""The app beside the real context-mode. Most of these skip where it is not installed."""

from ctxtop.core.search.context_mode.program import PROGRAM_VARIABLE
from ctxtop.core.search.context_mode.store import find_stores
from tests.context_mode.real import program, program_variable
from tests.tui.driver import NARROW, driving

__all__ = ["program", "program_variable"]


async def test_a_miss_is_previewed_explained_and_fixed(project, access_log, program):
    program.index(access_log)
    async with driving(project, size=NARROW) as app:
        await app.press("8")
        await app.see("access.log ! 69 KB chunk")
        await app.burst("/checkout_failed\r")
        await app.see("✓ Stored in", "✗ Its CLI search would return a slice without", "w says why")
        await app.press("w")
        await app.see("✗ not_in_slice", "first 500 characters", "a apply")
        await app.press("a")
        await app.see("✓ found")


async def test_its_index_and_purge_run_only_after_a_yes(project, access_log, program):
    async with driving(project) as app:
        for answer in "ny":
            assert find_stores(project) == []
            await app.press("i", "down", "down")
            await app.burst("access.log\r")
            await app.see("This runs context-mode")
            await app.press(answer)
        await app.see("✓ Read back from context-mode")
        await app.press("escape")
        await app.see("1 source")
        for answer in "ny":
            assert len(find_stores(project)) == 1
            await app.press("x")
            await app.see("Purge the whole project")
            await app.press(answer)
        await app.see("✓ Verified")
        await app.press("escape")
        await app.see("Nothing is indexed")
    assert find_stores(project) == []


async def test_both_engines_are_probed_side_by_side(project, access_log, program):
    async with driving(project) as app:
        await app.press("p", "down")
        await app.burst("access.log\r")
        await app.see("✓ ctxtop search", "✗ context-mode cli", "✗ not in reply")


async def test_a_missing_program_is_named(project, access_log, monkeypatch):
    monkeypatch.delenv(PROGRAM_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", "")
    async with driving(project) as app:
        await app.press("p", "down")
        await app.burst("access.log\r")
        await app.see("✗ Not probed", "context-mode is not installed")
