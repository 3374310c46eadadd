"""Moving through a session's calls."""

from ctxtop.tui.screens.main import MainScreen
from ctxtop.tui.tabs.base import GoTo


def do_previous_call(screen: MainScreen) -> None:
    _select(screen, screen.watched.number - 1)


def do_next_call(screen: MainScreen) -> None:
    _select(screen, screen.watched.number + 1)


def do_back_ten(screen: MainScreen) -> None:
    _select(screen, screen.watched.number - 10)


def do_on_ten(screen: MainScreen) -> None:
    _select(screen, screen.watched.number + 10)


def do_first_call(screen: MainScreen) -> None:
    _select(screen, 1)


def do_follow(screen: MainScreen) -> None:
    _select(screen, screen.watched.calls)


def do_biggest_step(screen: MainScreen) -> None:
    if (session := screen.watched.session) and (entry := session.ledger.biggest_step):
        screen.post_message(GoTo(entry.number, entry.biggest_arrival))
    else:
        screen.notify("The window has not grown yet.")


def do_next_compaction(screen: MainScreen) -> None:
    watched = screen.watched
    compactions = watched.session.reader.compactions if watched.session else []
    if numbers := [min(each.before_call, watched.calls) for each in compactions]:
        _select(screen, next((number for number in numbers if number > watched.number), numbers[0]))
    else:
        screen.notify("This session has not been compacted.")


def _select(screen: MainScreen, number: int) -> None:
    screen.watched.select(number)
    screen.sync()
