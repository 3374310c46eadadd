import json
import os
import re
import subprocess
import sys

import pytest

from ctxtop.core.base.text import short_count
from ctxtop.core.model.causes import CauseKind
from ctxtop.core.model.records import Category
from ctxtop.core.views.layout import Section
from ctxtop.tui.actions import SESSION_ACTIONS
from ctxtop.tui.app import CtxtopApp
from ctxtop.tui.screens.session import WANTS_DEMO, SessionScreen
from ctxtop.tui.themes import DARK_THEME, LIGHT_THEME
from ctxtop.tui.widgets.chart import Chart
from ctxtop.tui.widgets.dialogs import MessageDialog
from tests.builders import Claude, prose
from tests.live.machine import Live
from tests.tui.driver import NARROW, WIDE, Driver, driving


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_opens_on_the_newest_call_and_steps_through_them(project, log, path, size):
    async with driving(project, size=size) as app:
        await app.see("Call 5", f"{short_count(log.prompts[-1])} of 200K", "○ idle", "Unrecorded prefix")
        await app.press("left")
        await app.see("Call 4", "compacted", "f follows")
        await app.press("b")
        await app.see("Call 2", "+ Bash cat access.log")
        await app.press("enter")
        await app.see("tokens, measured", prose(3000)[:30])
        await app.press("escape", "c", "end")
        await app.see("Left since call 3")
        await app.press("f")
        await app.see("Call 5", "○ idle")


async def test_follows_appended_calls_only_while_at_the_end(project, log, path):
    async with driving(project, path) as app:
        log.run("make", "built")
        log.write(path)
        await app.see("Call 6")
        await app.press("left")
        log.reply("Done.")
        log.write(path)
        await app.see("Call 5", "call 5 of 7")


async def test_a_replaced_file_reloads_and_a_deleted_one_is_reported(project, path, other_session):
    async with driving(project, path) as app:
        os.replace(other_session(), path)
        await app.see("Call 3")
        path.unlink()
        await app.see("file unreadable", "Call 3")


async def test_a_document_that_is_written_anew_keeps_the_selected_call(project):
    def write(calls):
        messages = []
        for number in range(calls):
            tokens = {"input": 9000 + 100 * number, "output": 9}
            messages.append({"id": f"u{number}", "type": "user", "content": f"Step {number}."})
            messages.append({"id": f"g{number}", "type": "gemini", "content": "Done.", "tokens": tokens})
        fields = {"sessionId": "s", "projectHash": "0", "lastUpdated": "x" * calls, "messages": messages}
        (project / "new.json").write_text(json.dumps(fields, indent=2 + calls % 2))
        return (project / "new.json").replace(project / "session.json")

    async with driving(project, write(4)) as app:
        await app.press("left", "left")
        await app.see("call 2 of 4")
        write(5)
        await app.see("call 2 of 5")


async def test_skipped_records_are_counted_on_screen(project, path):
    path.write_bytes(path.read_bytes() + b"{broken\n")
    async with driving(project, path) as app:
        await app.see("1 damaged record skipped")


async def test_the_picker_filters_live_and_older_sessions(project, path, other_session):
    os.utime(other_session(), (1e9, 1e9))
    async with driving(project) as app:
        await app.press("s")
        await app.see("Find the failed checkout.", "Older in this project shop Rename the coupons.")
        await app.type("COUPONS")
        await app.miss("Find the failed")
        await app.press("enter")
        await app.see("Call 3")


async def test_with_no_session_it_says_where_it_looked_and_waits(project, other_session):
    async with driving(project) as app:
        await app.see("No sessions for", "Claude Code:", "Press D for the demo")
        other_session()
        await app.see("Call 3")


async def test_with_no_session_every_action_is_harmless_and_the_demo_is_offered(project):
    async with driving(project) as app:
        for action in SESSION_ACTIONS:
            if action.id not in ("quit", "open_demo"):
                await app.press(action.keys.split(",")[0], "escape")
                assert app.app.screen is app.main
        await app.press("D")
    assert app.app.return_value == WANTS_DEMO


async def test_a_subagent_is_reached_from_its_parent(project, path):
    helper = Claude(prefix=900)
    helper.user("Search the docs.", isSidechain=True)
    helper.reply("Found.", isSidechain=True)
    helper.write(path.with_suffix("") / "subagents/agent-a1.jsonl")
    async with driving(project, path) as app:
        await app.see("1 sub-agent")
        await app.point_at("1 sub-agent")
        await app.press("enter", "down", "enter")
        await app.see("Call 1", "sub-agent · Claude Code")
        await app.press("escape")
        await app.see("Call 5")


async def test_the_mouse_picks_calls_rows_and_tabs(project, path):
    async with driving(project, path) as app:
        await app.pilot.click(Chart, offset=(12, 2))
        await app.see("Call 2")
        await app.pilot.click(app.main.pane.bar, offset=(13, 0))
        await app.see("enter explains")


async def test_the_chart_of_a_long_session_keeps_its_peaks(project, home):
    log = Claude()
    for number in range(1500):
        log.prompt += 90_000 * {777: 1, 778: -1}.get(number, 0)
        log.reply("a")
    async with driving(project, log.write(home / "long.jsonl")) as app:
        await app.pilot.click(Chart, offset=(7 + 36, 2))
        await app.see("Call 778")
        await app.press("z")
        await app.pilot.click(Chart, offset=(7, 2))
        await app.see("Call 771")


async def test_markup_and_escapes_stay_text_on_every_tab(project, home):
    nasty = "[/bold] [red]x \x1b]0;t\x07 \x9b \u202e"
    log = Claude(cwd=f"/a/{nasty}", model=nasty)
    log.user(nasty)
    (use,) = log.reply(tools=[(f"mcp__{nasty}__t", {"command": nasty})])
    log.result(use, f"{nasty} {prose(9000)}")
    log.reply("Done.")
    async with driving(project, log.write(home / ".claude/projects/p/a.jsonl")) as app:
        for keys, sign in (
            ("b", "measured"),
            ("4", "Servers"),
            ("2", "enter explains"),
            ("5", "Your prompts"),
            ("s", "live session"),
        ):
            await app.press(keys)
            await app.see(sign, "[/bold] [red]x ␛]0;t␇")
            assert not set(app.text) & set("\x1b\x07\x9b\u202e")


async def test_markup_and_escapes_stay_text_in_the_bill_and_the_title(project, home):
    nasty = "[red]x\x1b]0;t\x07\x9b\u202e"
    log = Live(home, f"/a/{nasty}", "a").answers(nasty)
    (use,) = log.reply(tools=[(f"mcp__{nasty}__t", {})])
    log.result(use, prose(9000))
    log.reply("Done.")
    written = []
    async with driving(project, log.save().path) as app:
        app.app.signals.write = written.append
        await app.press("6", "o")
        for grouping in ("Results of", "Mon|Tue|Wed|Thu|Fri|Sat|Sun", "▌.red", "▌claude", "▌.red", "▌.red"):
            await app.until(lambda grouping=grouping: re.search(grouping, app.text))
            assert not set(app.text) & set("\x1b\x07\x9b\u202e")
            await app.press("r")
        log.answers().fills_up()
        await app.until(lambda: written)
    assert "[red]x␛]0;t␇" in written[0]


async def test_help_palette_and_theme(project, path):
    async with driving(project, path) as app:
        await app.press("question_mark")
        await app.see("Jump to the biggest step")
        await app.press("escape", "ctrl+p")
        await app.type("dark and light")
        await app.see("key: t")
        await app.press("enter")
        await app.until(lambda: not app.app.current_theme.dark)


async def test_a_tiny_terminal_gets_a_notice(project, path):
    async with driving(project, path, size=(30, 8)) as app:
        await app.see("ctxtop needs")


@pytest.mark.parametrize("height", [3, 6])
async def test_paging_the_palette_in_a_tiny_terminal(project, path, height):
    async with driving(project, size=(30, height)) as app:
        await app.press("ctrl+p", "pagedown", "pageup", "down")
        await app.pilot.pause(0.4)
        await app.press("pagedown", "pageup", "end", "escape", "question_mark", "pagedown", "escape")
        assert app.app.is_running


async def test_the_window_is_regrouped_and_stepped_through_by_prompt(project, log, home):
    log.user("Now read the code.")
    log.run("cd src && cat orders.py", prose(900))
    log.reply("Read.")
    async with driving(project, log.write(home / "s.jsonl"), size=(100, 30)) as app:
        await app.see("Largest causes", "Command cat", "File src/orders.py 1 read")
        for row in ("2 Now read the code. +", "▸ pytest", "▸ src/orders.py 1 read"):
            await app.press("r")
            await app.see(row, "■ Tool results")
        await app.press("comma")
        await app.see("Prompt 2 of 2", "Call 6")
        await app.press("comma")
        await app.see("Prompt 1 of 2", "Call 1")
        await app.press("full_stop")
        await app.see("Call 6")


@pytest.mark.parametrize("size", [WIDE, (100, 30)])
async def test_the_first_screen_has_the_prompts_and_no_viewer(project, path, size):
    async with driving(project, path, size=size) as app:
        await app.see("Your prompts", "1 Find the failed checkout. ↓ 5 +")
        assert not app.main.viewer.is_on_screen


async def test_prompts_are_ranked_and_lead_to_their_calls(project, log, home):
    log.user("Now read the code.")
    log.run("cat orders.py", prose(40_000))
    log.reply("Read.")
    async with driving(project, log.write(home / "s.jsonl")) as app:
        await app.press("5", "home")
        await app.until(lambda: app.main.viewer.size.height == 1 and app.main.viewer.rows)
        await app.press("r", "enter")
        await app.see("dearest first", "call 6 of 7")


async def test_either_pane_is_maximised(project, path):
    async with driving(project, path) as app:
        for key, hidden in (("1", "Index empty"), ("5", "Largest causes")):
            await app.see(hidden)
            await app.press(key, "plus")
            await app.miss(hidden.split()[0])
            await app.press("escape")
            await app.see(hidden)


async def test_tools_advice_and_compare(project, path, other_session):
    other_session()
    async with driving(project, path) as app:
        await app.press("4")
        await app.see("Servers", "Bash")
        await app.press("2")
        await app.see("Carry on enter explains")
        await app.press("C")
        await app.see("Rename the coupons.")
        await app.type("coupons")
        await app.press("enter")
        await app.see("Close", "Cost")


async def test_a_crash_report_holds_no_transcript_text(project, monkeypatch, capfd):
    def crash(screen):
        secret = "private " + "words"
        raise KeyError(secret)

    monkeypatch.setattr(SessionScreen, "action_follow", crash)
    with pytest.raises(KeyError):
        async with CtxtopApp(project).run_test() as pilot:
            await Driver(pilot).press("f")
    printed = "".join(capfd.readouterr())
    assert "Internal error (KeyError)" in printed
    assert "private words" not in printed


async def test_v_reads_the_selected_row_where_the_viewer_is_hidden(project, path):
    async with driving(project, path, size=NARROW) as app:
        await app.press("v")
        await app.see("The system prompt and tool definitions")
        await app.press("escape", "8", "v")
        await app.see("Nothing is indexed", "no text behind it")


async def test_columns_that_do_not_fit_are_named(project, path):
    async with driving(project, path, size=NARROW) as app:
        await app.press("4")
        await app.see("More columns in the viewer:", "Must save")


async def test_a_session_is_compared_with_a_file_but_not_with_itself(project, path, other_session):
    other_session().rename(project / "old.jsonl")
    async with driving(project, path) as app:
        await app.press("C")
        await app.see("No other session")
        await app.burst("old.jsonl\r")
        await app.see("Close", "Cost")


async def test_a_narrow_header_keeps_its_figures(project, home):
    log = Claude(model="claude-opus-4-6")
    log.prompt = 964_000
    for _ in range(12):
        log.run("ls", "a")
    async with driving(project, log.write(home / "slow.jsonl"), size=(56, 20)) as app:
        await app.see("96% ~40 calls $")


async def test_two_folders_are_compared(project, log):
    for arm in "ab":
        log.write(project / arm / "task.jsonl")
    async with driving(project) as app:
        await app.burst("Fa\rb\r")
        await app.see("A: a B: b", "+0.0%")


def test_every_category_has_a_colour_in_both_themes():
    assert {*Category, *CauseKind} <= DARK_THEME.variables.keys() & LIGHT_THEME.variables.keys()


def test_the_chart_waits_for_no_other_tab():
    program = "import sys, ctxtop.tui.screens.session; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [
        name for name in loaded if name.startswith(("ctxtop.core.search", "genai_prices", "pygments"))
    ] == []


def test_the_first_frame_waits_for_no_tab_and_no_ledger():
    program = "import sys, ctxtop.tui.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    late = (
        "ctxtop.tui.tabs",
        "ctxtop.tui.screens",
        "ctxtop.core.model",
        "ctxtop.core.session",
        "ctxtop.core.analysis",
        "sqlite3",
    )
    assert [name for name in loaded if name.startswith(late)] == []


async def test_a_block_in_a_folded_category_is_reached_on_a_low_screen(project, home):
    log = Claude()
    log.prompt = 30_000
    log.user(f"Mind the zeppelin. {prose(1500)}")
    log.run("cat a", prose(9000))
    log.reply(prose(6000))
    log.reply("Done.")
    async with driving(project, log.write(home / "s.jsonl"), size=NARROW) as app:
        await app.press("slash")
        await app.type(prose(6000)[:40])
        await app.press("enter")
        await app.see("in the window")
        await app.point_at(prose(6000)[:12])
        await app.press("enter")
        await app.see("Call 3")
        assert app.app.focused.item.block.category is Category.ASSISTANT


async def test_a_script_in_a_tool_call_is_shown_line_by_line(project, home):
    log = Claude()
    log.run(f"echo one\necho 'a\\nb'\n# {prose(900)}", "one")
    log.reply("Done.")
    async with driving(project, log.write(home / "s.jsonl")) as app:
        await app.press("b")
        await app.until(lambda: app.main.viewer.rows)
        lines = [row.plain.strip() for row in app.main.viewer.rows]
        assert lines[1:3] == ['"command": "echo one', r"echo 'a\\nb'"]


async def test_the_arrow_keys_pass_every_line_of_a_long_text(project, path):
    async with driving(project, path, size=NARROW) as app:
        lines = [f"Line {number}." for number in range(45)]
        app.app.push_screen(MessageDialog("Long", [Section("First", tuple(lines)), Section("Second")]))
        await app.see("Line 0.")
        seen = app.text
        while "▌Second" not in app.text:
            await app.press("down")
            seen += app.text
        assert [line for line in lines if line not in seen] == []
