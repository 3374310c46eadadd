"""What `top` gives: every live session, most urgent first."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from ctxtop.core.analysis.advice.decision import Verdict
from ctxtop.core.analysis.live.activity import State
from ctxtop.core.analysis.live.following import Move, MoveKind
from ctxtop.core.analysis.live.monitor import Tracked
from ctxtop.core.analysis.prices.money import money as money
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import folder_name, one_line, plural, short_count
from ctxtop.core.model.records import Category
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.outlook import Outlook
from ctxtop.core.views.verdict import cache_countdown, verdict_label

_HEADINGS = ("Project", "Agent", "State", ">Prompt", ">Full", ">A call", "Cache", ">Cost", "Advice", "Title")
_STATE_ORDER = (State.WAITING, State.WORKING, State.IDLE)


class LiveSession(Struct, kw_only=True):
    id: str
    agent: str
    project: str
    """The folder that it works in."""
    state: State
    prompt_tokens: int
    """The last call's prompt, or an estimate of the next if it has been compacted or rewound since."""
    verdict: Verdict
    path: str
    title: str
    model: str
    agent_title: str
    state_since: float | None
    """A Unix time, as is `cache_expires_at`."""
    reason: str = ""
    short_reason: str = ""
    window_tokens: int | None = None
    compacts_at_tokens: int | None = None
    composition: dict[Category, int] = {}
    growth_per_call_tokens: int | None = None
    cache_expires_at: float | None = None
    cost_usd: float | None = None
    """Without its sub-agents', which have their own."""
    is_loading: bool = False
    """Only the file's ends have been read so far. `top --json` waits until none is."""
    problem: str = ""
    subagents: "list[LiveSession]" = []

    @property
    def urgency(self) -> int:
        """That of the verdict, unless the person has left the session."""
        return 0 if self.state is State.IDLE else self.verdict.urgency

    @property
    def fill(self) -> float | None:
        return self.prompt_tokens / self.window_tokens if self.window_tokens else None

    def with_subagents(self) -> "Iterator[LiveSession]":
        yield self
        for each in self.subagents:
            yield from each.with_subagents()


class Top(Document):
    sessions: list[LiveSession]
    unreadable: list[str]
    """A sentence for each store of sessions that could not be read."""


def live_session(
    tracked: Tracked, outlook: Outlook | None, cost_usd: float | None, now: float
) -> LiveSession:
    listing, session, activity = tracked.found.listing, tracked.session, tracked.activity
    state, since = activity.state_at(now) if activity else (State.IDLE, None)
    if listing.is_subagent and state is State.WAITING:  # It has answered, and waits for nobody.
        state = State.IDLE
    name = session.reader.name if session and not listing.is_subagent else ""
    row = LiveSession(
        id=listing.id,
        agent=listing.agent,
        project=listing.cwd,
        state=state,
        prompt_tokens=listing.prompt_tokens,
        verdict=Verdict.CARRY_ON,
        path=str(listing.location),
        title=one_line(name or listing.title),
        model=listing.model,
        agent_title=session.agent.title if session else listing.agent,
        state_since=since,
        cost_usd=cost_usd,
        is_loading=not tracked.revision,
        problem=tracked.problem,
    )
    if session and outlook:
        row.prompt_tokens, row.composition = outlook.forecast.prompt_tokens, session.composition_now()
        row.window_tokens, row.compacts_at_tokens = outlook.window_tokens, outlook.compacts_at_tokens
        row.growth_per_call_tokens = outlook.situation.growth_tokens
        row.cache_expires_at = outlook.situation.cache_expires_at
        if not listing.is_subagent:  # Nobody can tell a sub-agent to compact.
            row.verdict, row.reason, row.short_reason = outlook.verdict, outlook.reason, outlook.short_reason
    return row


def most_urgent_first(sessions: Iterable[LiveSession]) -> list[LiveSession]:
    """By verdict; then those that wait for the person, those at work and the idle; then the fullest."""
    return sorted(
        sessions,
        key=lambda each: (-each.urgency, _STATE_ORDER.index(each.state), -(each.fill or 0), each.path),
    )


def top_summary(top: Top) -> str:
    """`4 live sessions · $41.20`."""
    costs = [c for row in top.sessions for each in row.with_subagents() if (c := each.cost_usd) is not None]
    count = plural(len(top.sessions), "live session")
    return f"{count} · {money(sum(costs))}" if costs else count


def top_sections(top: Top, now: float) -> list[Section]:
    def row(each: LiveSession, is_subagent: bool) -> list[str]:
        return [
            " └ sub-agent" if is_subagent else folder_name(each.project),
            each.agent_title,
            state_words(each.state, each.state_since, now),
            short_count(each.prompt_tokens),
            "" if each.fill is None else f"{each.fill:.0%}",
            f"+{short_count(each.growth_per_call_tokens)}" if each.growth_per_call_tokens else "",
            cache_countdown(each.cache_expires_at, now),
            money(each.cost_usd),
            advice_words(each),
            one_line(each.title, 60),
        ]

    rows = (row(each, each is not parent) for parent in top.sessions for each in parent.with_subagents())
    return [table(top_summary(top), _HEADINGS, rows)]


def advice_words(session: LiveSession, room: int = 80) -> str:
    """The verdict with as much of its reason as fits. Nothing where there is no verdict to give."""
    if session.problem:
        return f"✗ {one_line(session.problem)}"
    if not session.reason:
        return "reading…" if session.is_loading else ""
    label = verdict_label(session.verdict)
    if session.short_reason and len(whole := f"{label}: {session.short_reason}") <= room:
        return whole
    return (
        "At next break" if len(label) > room and session.verdict is Verdict.COMPACT_AT_NEXT_BREAK else label
    )


def move_words(move: Move) -> str:
    """What the app says when it has followed the person, or might."""
    listing = move.listing
    if move.kind is MoveKind.FILE_MOVED:
        return f"The session has moved to {listing.project_name or 'another folder'}. Followed it."
    if listing.title and listing.prompt_tokens:
        return f"Followed you to “{one_line(listing.title, 50)}”"
    return "Followed you to a new session."


def state_words(state: State, since: float | None, now: float, *, in_full: bool = False) -> str:
    """`waiting 3m`, or in full `waiting for you 3m`."""
    name = "waiting for you" if in_full and state is State.WAITING else str(state)
    return f"{name} {_short_age(now - since)}".rstrip() if since else name


def _short_age(seconds: float) -> str:
    """`3m`, `5h` or `12d`. Nothing for under a minute."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return ""
