"""The Searches tab."""

from ctxtop.core.api.audit import search_log
from ctxtop.core.views.audit import in_brief
from tests.tui.conftest import eager_follower  # noqa: F401
from tests.tui.driver import NARROW, driving


async def test_a_flagged_search_is_explained_and_its_sentence_copied(repository, agent, tmp_path):
    agent.grep("walrus", glob='"*.md"').grep("cartTotal").grep("refund", "src/pay/refund.py:1:def refund")
    async with driving(repository, agent.write(tmp_path / "session.jsonl")) as app:
        await app.press("3")
        await app.see("3 searches, 2 empty, 1 flagged", "The quotes are part of the glob", "letter case")
        assert "Grep refund" not in app.text
        await app.press("y")
        await app.until(lambda: app.app.clipboard)
        assert app.app.clipboard.endswith("See docs/guide.md:1. Search again with: rg -n -g '*.md' walrus .")
        await app.point_at("cartTotal")
        await app.press("enter")
        await app.see("It missed src/cart.py:1: class CartTotal:")
        await app.press("escape")
        await app.point_at("Show")
        await app.press("enter")
        await app.see("Grep refund")


async def test_a_search_appears_as_it_is_made(repository, agent, tmp_path):
    agent.reply("Hello.")
    path = agent.write(tmp_path / "session.jsonl")
    async with driving(repository, path, NARROW) as app:
        await app.press("3")
        await app.see("The agent has made no search yet.")
        known = len(agent.bytes())
        with path.open("ab") as file:
            file.write(agent.grep("[/bold]\x1b[31m", glob='*.py"').bytes()[known:])
        await app.see("1 search, 1 empty, 1 flagged", "[/bold]")
        assert "\x1b" not in app.text


def test_a_narrow_row_leaves_out_a_place_that_it_cannot_name(repository, agent, tmp_path):
    (search,) = search_log(agent.grep("refund", path="docs").load(tmp_path)).catch_up()
    assert in_brief(search) == "outside the path: src/pay/refund.py:1"
    assert in_brief(search, 32).endswith("/refund.py:1")
    assert in_brief(search, 24) == "outside the path"
