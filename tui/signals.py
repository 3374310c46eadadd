"""What reaches someone who is looking at another window: the bell, and the terminal's title."""

from collections.abc import Callable

from ctxtop.core.base.text import one_line

# xterm's control sequences. A terminal with no stack of titles ignores the first two.
_SAVE_TITLE = "\x1b[22;2t"
_RESTORE_TITLE = "\x1b[23;2t"
_SET_TITLE = "\x1b]2;{}\x1b\\"
_BELL = "\a"


class Signals:
    def __init__(self, write: Callable[[str], None], *, is_ringing: bool) -> None:
        self.write = write
        self.is_ringing = is_ringing
        self._title = ""
        self._is_closed = False
        self._was_due: dict[str, bool] = {}

    def set_title(self, title: str) -> None:
        """Control characters are shown as marks, so that a folder's name cannot end the sequence."""
        title = one_line(title, 80)
        if title != self._title and not self._is_closed:
            self.write(("" if self._title else _SAVE_TITLE) + _SET_TITLE.format(title))
            self._title = title

    def restore_title(self) -> None:
        if self._title and not self._is_closed:
            self.write(_SET_TITLE.format("") + _RESTORE_TITLE)
        self._is_closed = True

    def ring_once(self, session: str, is_due: bool) -> bool:
        """Rings if a compaction has come due since any screen last looked. Returns whether it rang."""
        rings = self.is_ringing and is_due and self._was_due.get(session) is False
        self._was_due[session] = is_due
        if rings:
            self.write(_BELL)
        return rings
