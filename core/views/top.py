"""Lists of sessions: the live ones, most urgent first, and the past ones."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.advice.decision import Decision, Situation, Verdict, decide
from ctxtop.core.analysis.advice.situation import Forecast
from ctxtop.core.analysis.call_patterns import repetition
from ctxtop.core.analysis.costs.money import money as money
from ctxtop.core.analysis.live import Move, MoveKind, State, Tracked
from ctxtop.core.analysis.turns import Turns
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import ago, folder_name, one_line, plural, short_count
from ctxtop.core.model.listing import Listing
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.model.records import Category
from ctxtop.core.views import verdict as words
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.usage import meter_words
from ctxtop.core.views.verdict import cache_countdown, verdict_label

# The verdict and the room left, for a header or one row of a table.


class Outlook(Struct, frozen=True):
    """A live one follows the clock, so it can be kept and shown again as the cache runs out."""

    forecast: Forecast
    situation: Situation
    is_live: bool
    """It is of the session as it stands, and not of a past call."""

    @property
    def window_tokens(self) -> int | None:
        return self.forecast.limits.window_tokens

    @property
    def compacts_at_tokens(self) -> int | None:
        return self.forecast.limits.compacts_at_tokens

    @property
    def calls_left_words(self) -> str:
        """`auto-compacts in ~12 calls`."""
        return words.calls_left_words(self.forecast.calls_left, compacts=self.forecast.compacts)

    @property
    def calls_left_short(self) -> str:
        """`~12 calls`."""
        return words.calls_left_short(self.forecast.calls_left)

    @property
    def decision(self) -> Decision:
        return decide(self.situation, self._now())

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def urgency(self) -> int:
        return self.decision.urgency

    @property
    def label(self) -> str:
        return words.verdict_label(self.verdict)

    @property
    def short_reason(self) -> str:
        return words.short_reason(self.decision)

    @property
    def reason(self) -> str:
        return words.reason(self.decision, self._now())

    @property
    def cache_words(self) -> str:
        """`2m left` or `cold`. Empty for a past call."""
        return words.cache_countdown(self.situation.cache_expires_at, time.time()) if self.is_live else ""

    def _now(self) -> float | None:
        return time.time() if self.is_live else None


# What `top` gives: every live session, most urgent first.

_STATE_ORDER = (State.WAITING, State.WORKING, State.IDLE)
NEEDS_PERMISSION = "needs permission"
_IN_FULL = {"waiting": "waiting for you", "permission": NEEDS_PERMISSION}
RECENT_MINUTES = 10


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
    needs_permission: bool = False
    """It waits in mid-task for the person to allow a tool."""
    urgency: int = 0
    """That of the verdict, from 0 to 2. It is 0 once the person has left the session."""
    reason: str = ""
    short_reason: str = ""
    window_tokens: int | None = None
    compacts_at_tokens: int | None = None
    composition: dict[Category, int] = {}
    growth_per_call_tokens: int | None = None
    cache_expires_at: float | None = None
    cost_usd: float | None = None
    """With its sub-agents', and its compactions' own requests."""
    recent_usd: float = 0.0
    """The part of that which was spent in the last ten minutes."""
    repetition: str = ""
    """`polling` or `looping`, if it is at work and that is all that its last few calls did."""
    is_loading: bool = False
    """Only the file's ends have been read so far. `top --json` waits until none is."""
    problem: str = ""
    subagents: "list[LiveSession]" = []

    @property
    def doing(self) -> str:
        return doing_word(self.state, self.needs_permission, self.repetition)

    @property
    def fill(self) -> float | None:
        return self.prompt_tokens / self.window_tokens if self.window_tokens else None

    def with_subagents(self) -> "Iterator[LiveSession]":
        yield self
        for subagent in self.subagents:
            yield from subagent.with_subagents()


class Meter(Struct):
    """What one of a plan's limits last stood at."""

    agent: str
    window_minutes: int
    used_percent: float
    resets_at: float | None
    limit: str
    """Empty for the plan's main allowance."""


class Top(Document):
    sessions: list[LiveSession]
    unreadable: list[str]
    """A sentence for each store of sessions that could not be read."""
    meters: Sequence[Meter] = ()
    """Of the agents that have a live session."""


class Cells(NamedTuple):
    """A row's text. These are the table's columns, in the app and in a pipe."""

    session: str
    agent: str
    state: str
    window: str
    cache: str
    recent: str
    cost: str
    advice: str


HEADINGS = Cells("Session", "Agent", "State", "Window", "Cache", f"{RECENT_MINUTES} min", "Cost", "Advice")
RIGHT_ALIGNED = (HEADINGS.cache, HEADINGS.recent, HEADINGS.cost)


def live_session(tracked: Tracked, outlook: Outlook | None, turns: Turns | None, now: float) -> LiveSession:
    listing = tracked.found.listing
    session = tracked.session
    activity = tracked.activity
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
        needs_permission=activity is not None and activity.needs_permission,
        cost_usd=turns.cost_usd if turns else None,
        recent_usd=turns.usd_since(now - 60 * RECENT_MINUTES) if turns else 0.0,
        is_loading=not tracked.revision,
        problem=tracked.problem,
    )
    if session and outlook:
        row.prompt_tokens = outlook.forecast.prompt_tokens
        row.composition = session.composition_now()
        row.window_tokens = outlook.window_tokens
        row.compacts_at_tokens = outlook.compacts_at_tokens
        row.growth_per_call_tokens = outlook.situation.growth_tokens
        row.cache_expires_at = outlook.situation.cache_expires_at
        row.repetition = repetition(session) if state is State.WORKING else ""
        if not listing.is_subagent:  # Nobody can tell a sub-agent to compact.
            row.verdict = outlook.verdict
            row.urgency = 0 if state is State.IDLE else outlook.urgency
            row.reason = outlook.reason
            row.short_reason = outlook.short_reason
    return row


def most_urgent_first(sessions: Iterable[LiveSession]) -> list[LiveSession]:
    """The blocked; the looping; by verdict; the waiting, the working and the idle; and then the fullest."""

    def rank(row: LiveSession) -> tuple[bool, bool, int, int, float, str]:
        return (
            not row.needs_permission,
            row.repetition != "looping",
            -row.urgency,
            _STATE_ORDER.index(row.state),
            -(row.fill or 0),
            row.path,
        )

    return sorted(sessions, key=rank)


def is_time_to_compact(verdict: Verdict, state: State) -> bool:
    return verdict is Verdict.COMPACT_NOW and state is not State.IDLE


def top_title(top: Top) -> str:
    """The terminal's title: what the most urgent session needs, if anything."""
    first = top.sessions[0] if top.sessions else None
    if first and first.needs_permission:
        return f"{folder_name(first.project)} {NEEDS_PERMISSION} · ctxtop top"
    if first and first.urgency:
        return f"{folder_name(first.project)}: {verdict_label(first.verdict)} · ctxtop top"
    return f"{plural(len(top.sessions), 'session')} · ctxtop top"


def top_summary(top: Top) -> str:
    """`4 live sessions · $41.20`."""
    costs = [row.cost_usd for row in top.sessions if row.cost_usd is not None]
    count = plural(len(top.sessions), "live session")
    return f"{count} · {money(sum(costs))}" if costs else count


def top_meters(top: Top, *, short: bool = False) -> str:
    """`Claude Code 5 hours 61% · week 38%`, for each agent that has a meter."""
    titles = {row.agent: row.agent_title for row in top.sessions}
    readings = defaultdict[str, list[QuotaReading]](list)
    for meter in top.meters:
        reading = QuotaReading(0, meter.window_minutes, meter.used_percent, limit=meter.limit)
        readings[titles.get(meter.agent, meter.agent)].append(reading)
    return "   ".join(f"{agent} {meter_words(found, short=short)}" for agent, found in readings.items())


def top_sections(top: Top, now: float) -> list[Section]:
    headings = [f">{heading}" if heading in RIGHT_ALIGNED else heading for heading in HEADINGS]
    rows = (
        cells_of(session, now, is_subagent=session is not parent)
        for parent in top.sessions
        for session in parent.with_subagents()
    )
    return [table(top_summary(top), headings, rows, notes=[top_meters(top)] if top.meters else [])]


def cells_of(session: LiveSession, now: float, *, is_subagent: bool = False) -> Cells:
    size = short_count(round(session.prompt_tokens, -3) or session.prompt_tokens)
    fill = "" if session.fill is None else f"{session.fill:.0%}"
    lead, title = name_words(session, is_subagent)
    return Cells(
        session=f"{lead} {one_line(title, 60)}",
        agent="sub-agent" if is_subagent else session.agent_title,
        state=state_words(session.doing, session.state_since, now),
        window=f"{size:>5} {fill:>4}",
        cache=cache_countdown(session.cache_expires_at, now),
        recent=f"+{money(session.recent_usd)}" if session.recent_usd else "",
        cost="" if session.cost_usd is None else money(session.cost_usd),
        advice=advice_words(session),
    )


def name_words(session: LiveSession, is_subagent: bool) -> tuple[str, str]:
    """The two parts of a row's name: its project, or the mark of a sub-agent, and then its title."""
    if is_subagent:
        return " └", session.title or one_line(session.id)
    return folder_name(session.project)[:20], session.title or "new session"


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


def doing_word(state: State, needs_permission: bool, repetition: str) -> str:
    """The state, or in its place `permission`, `polling` or `looping`."""
    if needs_permission:
        return "permission"
    return repetition if repetition and state is State.WORKING else state


def state_words(doing: str, since: float | None, now: float, *, in_full: bool = False) -> str:
    """`waiting 3m`, or in full `waiting for you 3m`."""
    name = _IN_FULL.get(doing, doing) if in_full else doing
    return f"{name} {_short_age(now - since)}".rstrip() if since else name


def _short_age(seconds: float) -> str:
    """`3m`, `5h` or `12d`. Nothing for under a minute."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return ""


# The list of sessions.


class ListedSession(Struct):
    id: str
    short_id: str
    """A start of the id that no other session in the list shares."""
    agent: str
    path: str
    prompt_tokens: int
    """Of the last call, as `report` gives it. 0 if there has been no call."""
    estimated: bool
    """The provider's count of that call is not on record, so `prompt_tokens` is an estimate."""
    model: str
    project: str
    """The folder that it works in."""
    title: str
    modified: datetime


class SessionList(Document):
    sessions: list[ListedSession]
    """Newest first."""
    unreadable: list[str]
    """What could not be listed, and why."""


def session_list(
    listings: Iterable[Listing], short_ids: dict[str, str], unreadable: list[str]
) -> SessionList:
    sessions = [
        ListedSession(
            id=listing.id,
            short_id=short_ids[listing.id],
            agent=listing.agent,
            path=str(listing.location),
            prompt_tokens=listing.prompt_tokens,
            estimated=listing.lacks_usage,
            model=listing.model,
            project=listing.cwd,
            title=listing.title,
            modified=datetime.fromtimestamp(listing.modified, UTC),
        )
        for listing in listings
    ]
    return SessionList(sessions=sessions, unreadable=unreadable)


def session_table(document: SessionList) -> Section:
    rows = (
        (
            session.short_id,
            session.agent,
            ago(session.modified.timestamp()),
            ("~" if session.estimated else "") + short_count(session.prompt_tokens),
            folder_name(session.project),
            one_line(session.title, 80),
        )
        for session in document.sessions
    )
    return table("", ("Session", "Agent", "Active", ">Prompt", "Project", "Title"), rows)
