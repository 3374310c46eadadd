"""Copying what is to be pasted to the agent, wherever the terminal is."""

import os
import subprocess
from contextlib import suppress

from textual.widget import Widget

from ctxtop.core.api.brief import Brief, brief
from ctxtop.core.api.export import copy_to_clipboard
from ctxtop.core.base.text import visible
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.viewable import ShowInViewer, plain

_TMUX_SECONDS = 3


def copy_selection(screen: PaneScreen) -> None:
    """Copies the selected row's setting, or else the line that compacts the session."""
    session, number = screen.watched.session, screen.watched.selected

    def copy_line(found: Brief) -> None:
        command, _, instruction = found.line.partition(" ")
        if instruction or not found.text:
            text, what = found.line, f"the {command} line"
        else:  # The agent's command takes no instruction, or there is no command.
            text, what = found.text, f"the message to send before {found.line or 'a compaction'}"
        if not text:
            return screen.notify("This agent has no command that compacts.")
        screen.post_message(ShowInViewer(plain("Paste this to the agent", text)))
        _copy_text(screen, text, what)

    if screen.pane.front and (setting := screen.pane.front.text_to_paste()):
        _copy_text(screen, setting, "the setting")
    elif screen.pane.bar.active == "whatif":
        screen.notify("Choose a change, then press y.")
    elif session and screen.watched.calls:
        run_job(screen, "brief", lambda _: brief(session, number), copy_line, doing="Writing the brief")
    else:
        screen.notify("There is nothing to compact yet.")


def _copy_text(owner: Widget, text: str, what: str) -> None:
    """Offers the text to the system, to the terminal and to tmux, since each may be the one that can paste.

    Over SSH only the terminal can, and it does not say whether it has.
    """
    text = visible(text)
    owner.app.copy_to_clipboard(text)

    def work(_: BackgroundJob) -> str:
        in_tmux = "TMUX" in os.environ and _copy_in_tmux(text)
        if "SSH_CONNECTION" not in os.environ and copy_to_clipboard(text):
            return "the clipboard"
        return "tmux and the terminal's clipboard" if in_tmux else "the terminal's clipboard"

    run_job(owner, "copy", work, lambda where: owner.notify(f"Copied {what} to {where}.", markup=False))


def _copy_in_tmux(text: str) -> bool:
    """By default tmux passes on no copy from a program in a pane, but does pass on its own."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["tmux", "load-buffer", "-w", "-"]
        subprocess.run(command, input=text.encode(), capture_output=True, check=True, timeout=_TMUX_SECONDS)
        return True
    return False
