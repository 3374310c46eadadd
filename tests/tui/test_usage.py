"""The Usage tab, and the costs, meters and marks of the header and the table."""

import time
from datetime import date, timedelta

import pytest

from ctxtop.core.analysis.usage.readings import keep_reading
from ctxtop.core.analysis.whatif.applied import AppliedChange, save_applied_changes
from ctxtop.core.api.top import top
from ctxtop.core.api.usage import By, Group, usage
from ctxtop.core.model.causes import CauseKind
from ctxtop.core.views.top import money
from ctxtop.tui.tabs.usage_rows import GroupTable, day_words
from tests.live.conftest import live
from tests.live.machine import Live
from tests.tui.driver import NARROW, WIDE, driving

__all__ = ["live"]

DAY = 24 * 60


@pytest.fixture
def month(live):
    """A long session three days ago, one in the period before, and a short one just now."""
    live("older", minutes_ago=40 * DAY).answers("Last month's work.")
    live("long", minutes_ago=3 * DAY).answers("Write the reports.").fills_up()
    return live("open").answers("Find the bug.")


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_a_cause_leads_to_its_sessions_and_the_call_and_escape_leads_back(project, month, size):
    total = money(usage(project=project).cost_usd)
    async with driving(project, month.path, size=size) as app:
        await app.press("6")
        await app.see(f"{total}, up from", "Results of make", "would have saved", "a applies")
        await app.point_at("Results of make")
        await app.press("enter")
        await app.see("▌Write the reports.")
        await app.press("enter")
        await app.see("from Usage", "‖ call")
        assert app.watched.session.reader.id == "long"
        await app.press("escape")
        await app.see("▌Write the reports.", "waiting")
        await app.press("escape")
        await app.see("▌■ Results of make")


async def test_days_periods_and_groupings(project, month):
    async with driving(project, month.path) as app:
        await app.press("6")
        await app.see("By cause")
        await app.press("left", "left", "left", "left")
        await app.see(f"{day_words(date.today() - timedelta(3))} $", "Results of make")
        await app.press("right")
        await app.see("Nothing was spent.")
        await app.press("escape", "r", "r", "r")
        await app.see("Write the reports. $", "Find the bug. $")
        await app.press("comma")
        await app.see("Last month's work. $")
        await app.press("d", "d")
        await app.see("today", "Find the bug. $")
        await app.miss("Write the reports.")


async def test_it_is_the_bill_of_the_open_sessions_project(project, month, home, tmp_path):
    (billing := tmp_path / "billing").mkdir()
    other = Live(home, billing, "b").answers("Round the totals.")
    async with driving(project, other.path) as app:
        await app.press("6")
        await app.see(f"{money(usage(project=billing).cost_usd)} o billing")
        await app.press("o")
        await app.see(money(usage(all_projects=True).cost_usd), "all projects")


async def test_a_session_from_another_machine_has_its_own_bill(project, home):
    log = Live(home, "/no/such/folder", "b").answers()
    async with driving(project, log.path) as app:
        await app.press("6")
        await app.see(f"{money(usage(log.path).cost_usd)} o this session")


async def test_a_change_is_previewed_applied_marked_measured_and_undone(project, month, live):
    settings = project / ".claude/settings.local.json"
    settings.parent.mkdir()
    settings.write_text('{"theme": "dark"}\n')
    before = settings.read_text()
    async with driving(project, month.path) as app:
        await app.press("6")
        await app.see("a applies")
        await app.press("a")
        await app.see("settings.local.json", "+ autoCompactWindow", "y Apply")
        await app.press("n")
        assert settings.read_text() == before
        await app.press("a")
        await app.see("y Apply")
        await app.press("y")
        await app.see("✓ applied", "No session has been started since.")
        assert settings.read_text() != before
        live("next").answers().fills_up()
        await app.press("d")
        await app.see("Before and after", " → ", "U undoes")
        await app.press("U")
        await app.see("y Undo")
        await app.press("y")
        await app.miss("Before and after")
    assert settings.read_text() == before


async def test_a_narrow_screen_still_says_that_a_change_need_not_be_the_cause(project, month):
    yesterday = time.time() - 86_400
    change = AppliedChange(yesterday, "auto_compact_size", "Auto-compact at 160K", "claude-code", "", "")
    save_applied_changes([change])
    async with driving(project, month.path, size=(60, 20)) as app:
        await app.press("6")
        await app.see("a applies", " → ", "work differed too")


def test_two_projects_with_one_name_go_by_their_paths():
    groups = [Group(By.PROJECT, folder, 1.0) for folder in ("/work/shop", "/play/shop", "/work/blog")]
    table = GroupTable(groups)
    labels = [table.line(group, 60).plain.split()[0] for group in groups]
    assert labels == ["/work/shop", "/play/shop", "blog"]


async def test_a_setting_is_copied(project, month, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "remote")
    monkeypatch.delenv("TMUX", raising=False)
    async with driving(project, month.path) as app:
        await app.press("6")
        await app.see("a applies")
        await app.point_at("a applies")
        await app.press("y")
        await app.see("Copied the setting")
        assert app.app.clipboard == app.app.focused.item.paste != ""


async def test_the_chart_is_drawn_at_every_width(project, month):
    async with driving(project, month.path) as app:
        await app.press("6")
        await app.see("By cause")
        chart = app.main.pane.front.chart
        for length, usd in ((2, 0), (7, 0.001), (30, 5), (90, 99)):
            days = [date(2026, 1, 1) + timedelta(place) for place in range(length)]
            chart.show({day: {CauseKind.FILES: usd * day.day} for day in days}, days[:1], days[-1])
            for width in range(9, 120):
                lines = chart.draw(width)
                assert max(line.cell_length for line in lines) <= width
                assert "▲" in lines[-1].plain


@pytest.mark.parametrize(("size", "meter"), [(WIDE, "5 hours 61% · week 38%"), (NARROW, "5h 61%")])
async def test_the_header_and_the_table_have_the_meter_and_the_whole_cost(project, live, size, meter):
    log = live("a").answers()
    log.starts_subagent("Audit the refunds.")
    keep_reading("claude-code", 300, 61, time.time() + 3600)
    keep_reading("claude-code", 10_080, 38, time.time() + 86_400)
    whole = money(usage(log.path).cost_usd)
    async with driving(project, size=size) as app:
        await app.see(meter, whole)
    async with driving(project, size=size, table=True) as app:
        await app.see(f"Claude Code {meter}", f"1 live session · {whole}", f"+{whole}")


def test_the_table_marks_a_session_that_polls_and_puts_one_that_loops_first(live):
    live("full").answers().fills_up()
    for name, command in (("polls", "sleep 30; gh run view"), ("loops", "make")):
        log = live(name).works_on()
        for _ in range(8):
            log.run(command, "not yet")
        log.save()
    rows = top().sessions
    assert [(row.id, row.doing) for row in rows] == [
        ("loops", "looping"),
        ("full", "waiting"),
        ("polls", "polling"),
    ]


def test_only_the_last_minutes_count_as_spending_now(live):
    live("a", minutes_ago=20).answers()
    (row,) = top().sessions
    assert (row.recent_usd, row.cost_usd > 0) == (0, True)


async def test_a_flagged_search_shows_in_the_header_and_on_the_chart_as_it_happens(project, live):
    (project / "orders.py").write_text("RETRY_LIMIT = 3\n")
    log = live("a").works_on()
    async with driving(project) as app:
        (use,) = log.reply(tools=[("Grep", {"pattern": "RETRY_LIMIT", "glob": '"*.py"'})])
        log.result(use, "No files found")
        log.reply("Nothing uses it.")
        log.save()
        await app.see("✗ Call 2: Grep RETRY_LIMIT", "3 explains")
        assert "✗" in app.main.pane.front.chart.draw(70)[-1].plain
        await app.press("3")
        await app.see("1 flagged")
