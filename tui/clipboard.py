"""Copying text, wherever the terminal is."""

import os
import subprocess
from contextlib import suppress

from textual.widget import Widget

from ctxtop.core.api.export import copy_to_clipboard
from ctxtop.core.base.text import visible
from ctxtop.tui.jobs import BackgroundJob, run_job

_TMUX_SECONDS = 3


def copy_text(owner: Widget, text: str, what: str) -> None:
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
