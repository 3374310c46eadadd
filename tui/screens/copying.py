"""Copying what is to be pasted to the agent, wherever the terminal is."""

import os
import subprocess
from asyncio import to_thread
from contextlib import suppress

from textual.widget import Widget

from ctxtop.core.api.advice import brief
from ctxtop.core.api.export import copy_to_clipboard
from ctxtop.core.base.text import visible
from ctxtop.tui.messages import ShowInViewer
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.viewable import plain
from ctxtop.tui.workspace import BackgroundJob, background

_TMUX_SECONDS = 3
_OFFERED = {"searches": "the sentence for the agent", "search": "the command that resumes it"}


@background("copy")
async def copy_selection(screen: PaneScreen) -> None:
    """Copies the selected row's setting, or else the line that compacts the session."""
    session = screen.watched.session
    number = screen.watched.selected
    if screen.pane.front and (offered := screen.pane.front.text_to_paste()):
        what = _OFFERED.get(screen.pane.bar.active, "the setting")
        return await _copy_text(screen, offered, what)
    if screen.pane.bar.active == "usage":
        return screen.notify("Choose a change, then press y.")
    if screen.pane.bar.active == "searches":
        return screen.notify("There is nothing to tell the agent about this search.")
    if not session or not screen.watched.calls:
        return screen.notify("There is nothing to compact yet.")
    with BackgroundJob(screen, "Writing the brief"):
        found = await to_thread(brief, session, number)
    command, _, instruction = found.line.partition(" ")
    if instruction or not found.text:
        text = found.line
        what = f"the {command} line"
    else:  # The agent's command takes no instruction, or there is no command.
        text = found.text
        what = f"the message to send before {found.line or 'a compaction'}"
    if not text:
        return screen.notify("This agent has no command that compacts.")
    screen.post_message(ShowInViewer(plain("Paste this to the agent", text)))
    await _copy_text(screen, text, what)


async def _copy_text(owner: Widget, text: str, what: str) -> None:
    """Offers the text to the system, to the terminal and to tmux, since each may be the one that can paste.

    Over SSH only the terminal can, and it does not say whether it has.
    """
    text = visible(text)
    owner.app.copy_to_clipboard(text)
    in_tmux = "TMUX" in os.environ and await to_thread(_copy_in_tmux, text)
    where = "tmux and the terminal's clipboard" if in_tmux else "the terminal's clipboard"
    if "SSH_CONNECTION" not in os.environ and await to_thread(copy_to_clipboard, text):
        where = "the clipboard"
    owner.notify(f"Copied {what} to {where}.", markup=False)


def _copy_in_tmux(text: str) -> bool:
    """By default tmux passes on no copy from a program in a pane, but does pass on its own."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["tmux", "load-buffer", "-w", "-"]
        subprocess.run(command, input=text.encode(), capture_output=True, check=True, timeout=_TMUX_SECONDS)
        return True
    return False
