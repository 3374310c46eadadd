"""A period's bill as a document, and in sentences and tables."""

import time
from collections.abc import Iterable, Sequence
from datetime import date

from msgspec import Struct

from ctxtop.core.agents.registry import agent_named
from ctxtop.core.analysis.costs.money import money
from ctxtop.core.analysis.usage.groups import By, Group
from ctxtop.core.analysis.usage.names import is_hidden
from ctxtop.core.analysis.usage.quota import end_of
from ctxtop.core.analysis.usage.spending import Average, ChangeEffect, Measure, QuotaUse, Spending
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import ago, folder_name, one_line, plural, short_count
from ctxtop.core.model.causes import SERVER_MARK, Cause, CauseKind
from ctxtop.core.model.quota import WEEK, QuotaReading
from ctxtop.core.views.layout import Section, bar, fit_path, table

# The document.


class UsageGroup(Struct):
    label: str
    cost_usd: float
    previous_cost_usd: float | None
    """In the period before, for a cause, a project or a model."""
    estimated_usd: float
    """The part of its cost that is for compactions whose own request is not on record."""
    kind: CauseKind | None
    """The cause's kind. For any other group, the kind that cost most."""
    note: str
    sessions: int
    session: str
    """The id of the session in which it cost most."""
    path: str | None
    """That session's transcript, or its sub-agent's."""
    call: int | None
    """The call there that is most to blame."""


class QuotaGroup(Struct):
    label: str
    points: float


class Quota(Struct):
    agent: str
    window_minutes: int
    limit: str
    """Empty for the plan's main allowance."""
    moved_points: float
    """Percentage points, from the first reading of each window on. Several windows can add up to over 100."""
    windows: int
    used_percent: float
    """At the last reading."""
    resets_at: float | None
    groups: list[QuotaGroup]


class UsageDay(Struct):
    day: date
    cost_usd: float
    causes: dict[CauseKind, float]


class UsageChange(Struct):
    day: date
    kind: str
    title: str
    measure: Measure
    """What the change should move. `before` and `after` are its mean for a call."""
    before: float | None
    after: float | None
    calls_before: int
    calls_after: int


class Usage(Document):
    cost_usd: float
    """At list prices, with sub-agents. Calls with no price add nothing."""
    previous_cost_usd: float | None
    estimated_usd: float
    since: date
    until: date
    by: By
    sessions: int
    calls: int
    unpriced_calls: int
    groups: list[UsageGroup]
    days: list[UsageDay]
    """Those on which something was spent."""
    quota: list[Quota]
    changes: list[UsageChange]
    skipped: list[str]
    """Why each transcript that was left out could not be read."""


def usage_document(spending: Spending, by: By) -> Usage:
    groups = spending.groups(by)
    return Usage(
        cost_usd=spending.cost_usd,
        previous_cost_usd=spending.previous_usd,
        estimated_usd=spending.estimated_usd,
        since=spending.period.first,
        until=spending.period.last,
        by=by,
        sessions=spending.session_count,
        calls=spending.calls,
        unpriced_calls=sum(spending.unpriced_calls.values()),
        groups=list(map(_usage_group, groups, _labels(groups))),
        days=[UsageDay(day, sum(kinds.values()), kinds) for day, kinds in spending.by_day().items() if kinds],
        quota=[_quota(spending, use, by) for use in spending.quota],
        changes=list(map(_usage_change, spending.changes)),
        skipped=spending.skipped,
    )


def _usage_group(group: Group, label: str) -> UsageGroup:
    return UsageGroup(
        label=label,
        cost_usd=group.cost_usd,
        previous_cost_usd=group.previous_usd,
        estimated_usd=group.estimated_usd,
        kind=group.kind,
        note=group_note(group),
        sessions=group.sessions,
        session=group.session_id,
        path=str(group.location) if group.location else None,
        call=group.call or None,
    )


def _quota(spending: Spending, use: QuotaUse, by: By) -> Quota:
    return Quota(
        agent=use.meter.agent,
        window_minutes=use.meter.window_minutes,
        limit=use.meter.limit,
        moved_points=use.moved_points,
        windows=use.windows,
        used_percent=use.latest.used_percent,
        resets_at=use.latest.resets_at,
        groups=_own_quota_groups(spending, use, by) + _other_quota_groups(use),
    )


def _own_quota_groups(spending: Spending, use: QuotaUse, by: By, *, names: bool = True) -> list[QuotaGroup]:
    groups = use.own.groups(by)
    spending.add_titles(groups)
    return list(map(QuotaGroup, _labels(groups, names=names), (group.cost_usd for group in groups)))


def _other_quota_groups(use: QuotaUse) -> list[QuotaGroup]:
    groups = (
        QuotaGroup("Other sessions on this machine", use.other_sessions_points),
        QuotaGroup("Calls with no price", use.unpriced_points),
        QuotaGroup("Elsewhere: no local call explains it", use.outside_points),
    )
    return [group for group in groups if group.points > 1e-9]


def _usage_change(effect: ChangeEffect) -> UsageChange:
    return UsageChange(
        day=effect.day,
        kind=effect.change.kind,
        title=effect.title,
        measure=effect.measure,
        before=effect.before.value if effect.before else None,
        after=effect.after.value if effect.after else None,
        calls_before=effect.before.calls if effect.before else 0,
        calls_after=effect.after.calls if effect.after else 0,
    )


# Words for causes and other groups.

_CAUSE_LABELS: dict[Cause, str] = {
    (CauseKind.PREFIX, ""): "System prompt and tools",
    (CauseKind.INSTRUCTIONS, ""): "Reminders and other injected text",
    (CauseKind.INSTRUCTIONS, "memory"): "Memory files",
    (CauseKind.INSTRUCTIONS, "skills"): "The list of skills",
    (CauseKind.MESSAGES, "prompts"): "Your prompts",
    (CauseKind.MESSAGES, "replies"): "Replies",
    (CauseKind.THINKING, ""): "Thinking",
    (CauseKind.FILES, ""): "Reading files",
    (CauseKind.RESULTS, ""): "Results of commands and tools",
    (CauseKind.EDITS, ""): "Edits",
    (CauseKind.SUBAGENTS, ""): "Sub-agents",
    (CauseKind.SUBAGENTS, "reports"): "Sub-agents' tasks and reports",
    (CauseKind.POLLING, ""): "Calls that only poll",
    (CauseKind.COMPACTION, ""): "Compactions",
    (CauseKind.COLD_CACHE, ""): "Coming back to a cold cache",
    (CauseKind.CACHE_MISS, ""): "Other cache misses",
    (CauseKind.CACHE_MISS, "unknown"): "Cache misses with no known cause",
    (CauseKind.CACHE_MISS, "provider"): "Cache misses at the provider",
    (CauseKind.OTHER, "unexplained"): "Text that is not on record",
    (CauseKind.OTHER, "recorded"): "Calls priced only by the agent",
    (CauseKind.OTHER, "total"): "Calls recorded only as a total",
    (CauseKind.OTHER, "fees"): "Fees for web searches",
}
_REST_LABELS = {
    CauseKind.FILES: "Reading other files",
    CauseKind.RESULTS: "Results of other commands and tools",
}
_NAMED_LABELS = {
    CauseKind.PREFIX: "Definitions of {}",
    CauseKind.FILES: "Reading {}",
    CauseKind.RESULTS: "Results of {}",
    CauseKind.CACHE_MISS: "Cache misses: {}",
}
_COUNTED = {
    CauseKind.FILES: ("read", ""),
    CauseKind.RESULTS: ("use", ""),
    CauseKind.EDITS: ("edit", ""),
    CauseKind.POLLING: ("call", ""),
    CauseKind.COMPACTION: ("compaction", ""),
    CauseKind.COLD_CACHE: ("pause", ""),
    CauseKind.CACHE_MISS: ("miss", "misses"),
}
NEXT_STEPS = {
    CauseKind.PREFIX: (
        "Every call carries the system prompt and the tools' definitions."
        " `ctxtop tools --all` shows the servers that are never called."
    ),
    CauseKind.INSTRUCTIONS: (
        "Every call carries memory files, the list of skills and reminders."
        " `ctxtop whatif` says which can go."
    ),
    CauseKind.MESSAGES: (
        "Prompts and replies are carried until the next compaction. Start a new session for a new task."
    ),
    CauseKind.THINKING: (
        "Thinking is paid for as output, and often carried too. Lower the effort for routine work."
    ),
    CauseKind.FILES: (
        "A file is paid for again on every call after it is read."
        " Compact or clear between tasks; `ctxtop whatif` says what that would save."
    ),
    CauseKind.RESULTS: (
        "Output is paid for again on every later call."
        " Have the agent filter it, or cap it; `ctxtop whatif` says what a cap would save."
    ),
    CauseKind.EDITS: ("An edit is paid for as output, and then carried. Compact once the work is done."),
    CauseKind.SUBAGENTS: (
        "Each sub-agent fills a window of its own. Give them a cheaper model, or start fewer."
    ),
    CauseKind.POLLING: (
        "Each poll sends the whole window again."
        " Tell the agent, in its memory file, to wait for a slow command with one long timeout."
    ),
    CauseKind.COMPACTION: (
        "A compaction reads the window, writes a summary and fills the cache anew."
        " Clear instead when the next task is unrelated."
    ),
    CauseKind.COLD_CACHE: (
        "After a pause the whole window is written to the cache again."
        " Compact before a break; `ctxtop whatif` says whether a longer cache would pay."
    ),
    CauseKind.CACHE_MISS: (
        "Changing the model, the effort or the tools in mid-session loses the cache."
        " `ctxtop advise SESSION` gives the cause of each miss."
    ),
    CauseKind.OTHER: "The transcripts do not say what this was for.",
}
# Any other program may be a project's own.
_COMMON_PROGRAMS = (
    *("git", "gh", "rg", "grep", "find", "ls", "cat", "sed", "curl", "make", "docker", "kubectl"),
    *("npm", "npx", "pnpm", "yarn", "bun", "node", "python", "python3", "pytest", "uv", "go", "cargo"),
)
# For the changes whose own titles have names in them.
_PRIVATE_TITLES = {
    "drop_server": "Turn off a server",
    "drop_tools": "Turn off unused tools",
    "drop_skills": "Turn off unused skills",
    "drop_memory": "Leave out a memory file",
}
_LABEL_WIDTH = 56
_ID_CHARACTERS = 8


def group_label(group: Group) -> str:
    """The name that a person would give it. Safe to show."""
    match group.by:
        case By.CAUSE:
            return _cause_label(group)
        case By.PROJECT:
            return folder_name(group.key) or "No folder"
        case By.SESSION:
            return one_line(f"{group.session_id[:_ID_CHARACTERS]} {group.title}", _LABEL_WIDTH)
        case By.PROMPT:
            number = group.key[1]
            unnamed = f"Prompt {number}" if number else "Before the first prompt"
            return one_line(group.title or f"{unnamed} of {group.session_id[:_ID_CHARACTERS]}", _LABEL_WIDTH)
        case _:
            return one_line(str(group.key)) or "Unknown model"


def _cause_label(group: Group) -> str:
    kind = group.key[0]
    if group.is_rest and kind in _REST_LABELS:
        return _REST_LABELS[kind]
    if group.key in _CAUSE_LABELS:
        return _CAUSE_LABELS[group.key]
    name = fit_path(one_line(group.name, 400), 44) or "something that is no longer on record"
    return _NAMED_LABELS.get(kind, "Other requests: {}").format(name)


def _labels(groups: Sequence[Group], *, names: bool = True) -> list[str]:
    """A label for each. Two projects with one name go by their paths."""
    if not names:
        return [_private_label(group, place) for place, group in enumerate(groups, 1)]
    labels = list(map(group_label, groups))
    if groups and groups[0].by is By.PROJECT:
        pairs = zip(groups, labels, strict=True)
        return [one_line(group.key, 300) if labels.count(label) > 1 else label for group, label in pairs]
    return labels


def _private_label(group: Group, place: int) -> str:
    """With no name of a file, a project, a server or a script. Nor any text."""
    if group.by in (By.PROJECT, By.SESSION, By.PROMPT):
        return f"{group.by.capitalize()} {place}"
    if group.by is By.MODEL:
        return _private_model(group_label(group))
    if group.by is not By.CAUSE or group.key in _CAUSE_LABELS or group.key[0] is CauseKind.CACHE_MISS:
        return group_label(group)
    kind = group.key[0]
    if kind is CauseKind.FILES:
        return "Reading one file"
    if kind is CauseKind.PREFIX:
        return "Definitions of one server"
    if group.name.endswith(SERVER_MARK):
        return "Results of one server"
    if not is_hidden(group.key[1]):
        return group_label(group)
    program = group.name.partition(" ")[0]
    if program not in _COMMON_PROGRAMS:
        return "Results of one command or tool"
    return group_label(group) if group.name == program else f"Results of one {program} subcommand"


def _private_model(model: str) -> str:
    """A local model may go by its file's path, and a hosted one by a name with the account in it."""
    return model.replace("\\", "/").rpartition("/")[2]


def group_note(group: Group, *, names: bool = True) -> str:
    """What else is worth knowing of a group, such as `14 pauses, in 6 sessions`."""
    if group.by is By.CAUSE:
        return _cause_note(group, names=names)
    facts = []
    if group.by in (By.SESSION, By.PROMPT):
        facts += [folder_name(group.project) if names else "", agent_named(group.agent).title]
    else:
        facts.append(plural(group.sessions, "session"))
    if group.kind and group.cost_usd and len(group.by_kind) > 1:
        facts.append(f"{group.by_kind[group.kind] / group.cost_usd:.0%} {group.kind.label.lower()}")
    return ", ".join(filter(None, facts))


def _cause_note(group: Group, *, names: bool) -> str:
    kind = group.key[0]
    facts = []
    if group.count and kind in _COUNTED:
        facts.append(plural(group.count, *_COUNTED[kind]))
    if group.sessions > 1:
        facts.append(f"in {plural(group.sessions, 'session')}")
    note = ", ".join(facts)
    if group.largest and (names or kind is CauseKind.POLLING):
        largest = (one_line(name.rpartition("/")[2], 24) for name in group.largest if name)
        note += f": {', '.join(largest)}"
    return note.removeprefix(": ")


def period_words(spending: Spending) -> str:
    period = spending.period
    if period.days == 1:
        return str(period.first)
    if period.last == date.today() and not spending.is_whole:
        return f"the last {period.days:,} days"
    return f"{period.first} to {period.last}"


def headline(spending: Spending) -> str:
    """Such as `$1,043.20, up 12%`."""
    if not spending.cost_usd and spending.unpriced_calls:
        return "no price"
    cost = money(spending.cost_usd)
    change = change_words(spending.cost_usd, spending.previous_usd)
    return f"{cost}, {change}" if change else cost


def change_words(now: float, before: float | None) -> str:
    if not before:
        return ""
    if now > 10 * before:
        return f"up from {money(before)}"
    change = now / before - 1
    if abs(change) < 0.005:
        return "level"
    return f"{'up' if change > 0 else 'down'} {abs(change):.0%}"


# Words for meters.


def window_words(minutes: int, *, short: bool = False) -> str:
    """A window is named by its length."""
    if minutes == WEEK and not short:
        return "week"
    for unit, length in (("day", 1440), ("hour", 60)):
        if minutes % length == 0:
            return f"{minutes // length}{unit[0]}" if short else plural(minutes // length, unit)
    return f"{minutes}m" if short else plural(minutes, "minute")


def meter_words(readings: Iterable[QuotaReading], *, short: bool = False) -> str:
    """Such as `5 hours 61% · week 38%`."""
    return " · ".join(
        f"{one_line(reading.limit, 24)} {window_words(reading.window_minutes, short=short)}"
        f" {reading.used_percent:.0f}%".lstrip()
        for reading in readings
    ).lstrip()


def points_words(points: float, window_minutes: int) -> str:
    """Such as `~6% of 5h`."""
    return f"{_about(points)} of {window_words(window_minutes, short=True)}"


def _about(points: float) -> str:
    return f"~{points:,.0f}%" if points >= 0.5 else "<1%"


# Sections.

_BAR_WIDTH = 12
_QUOTA_ROWS = 5
_MEASURE_WORDS: dict[Measure, str] = {
    "prompt_tokens": "Tokens in a call",
    "standing_tokens": "Tokens that each call starts with",
    "output_usd": "Cost of results, for 100 calls",
    "cold_cache_usd": "Cost of cold caches, for 100 calls",
}


def summary_line(spending: Spending) -> str:
    sessions = f"{plural(spending.calls, 'call')} in {plural(spending.session_count, 'session')}"
    line = f"{sessions}, at list prices and with sub-agents."
    if spending.previous_usd:
        days = spending.period.before.days
        line += (
            f" The {'day' if days == 1 else plural(days, 'day')} before cost {money(spending.previous_usd)}."
        )
    return line


def bill_section(spending: Spending, by: By, most: int | None, *, names: bool = True) -> Section:
    """The groups as a table. Those beyond `most` share its last row, so that it still adds up."""
    groups = spending.groups(by)
    shown = groups if by is By.DAY or most is None or len(groups) <= most + 1 else groups[:most]
    largest = max((group.cost_usd for group in groups), default=0)
    is_compared = any(group.previous_usd for group in groups)

    def cells(label: str, usd: float, drawn: str, before: float | None, note: str) -> list[str]:
        share = f"{usd / spending.cost_usd:.0%}" if spending.cost_usd else "-"
        row = [label, money(usd if usd > 0 else None), share, drawn]
        return [*row, money(before), note] if is_compared else [*row, note]

    rows = []
    for group, label in zip(shown, _labels(groups, names=names), strict=False):
        drawn = bar(group.cost_usd, largest, _BAR_WIDTH)
        rows.append(cells(label, group.cost_usd, drawn, group.previous_usd, group_note(group, names=names)))
    if rest := groups[len(shown) :]:
        before = sum(group.previous_usd or 0 for group in rest)
        rows.append(cells(f"{len(rest):,} more", sum(group.cost_usd for group in rest), "", before, ""))
    headings = [by.capitalize(), ">Cost", ">Share", "", *([">Before"] if is_compared else []), ""]
    return table(f"By {by}", headings, rows, notes=caveats(spending, names=names), subjects=shown)


def caveats(spending: Spending, *, names: bool = True) -> list[str]:
    notes = []
    if spending.estimated_usd:
        notes.append(
            f"{money(spending.estimated_usd)} is estimated, for compactions whose request is not on record."
        )
    if unpriced := spending.unpriced_calls:
        shown = unpriced if names else map(_private_model, unpriced)
        models = one_line(", ".join(model or "no model" for model in shown), 80)
        notes.append(
            f"Left out, with no price or no usage on record: {plural(sum(unpriced.values()), 'request')}"
            f" ({models}). --price or models.toml gives a price."
        )
    if spending.skipped:
        example = f", such as: {one_line(spending.skipped[0], 300)}" if names else "."
        notes.append(f"{plural(len(spending.skipped), 'transcript')} could not be read{example}")
    if spending.changes_error and names:
        notes.append(f"No applied change is marked: {one_line(spending.changes_error, 400)}")
    return notes


def next_steps_section(spending: Spending) -> list[Section]:
    """What to do about the dearest kinds of cause. Waste comes first once it is a twentieth of the bill."""
    kinds = dict.fromkeys(CauseKind, 0.0)
    for costs in spending.by_day().values():
        for kind, usd in costs.items():
            kinds[kind] += usd
    del kinds[CauseKind.OTHER]
    waste = (CauseKind.POLLING, CauseKind.COLD_CACHE, CauseKind.CACHE_MISS)
    large = [kind for kind, usd in kinds.items() if usd > spending.cost_usd / 20]
    chosen = sorted(large, key=lambda kind: (kind in waste, kinds[kind]), reverse=True)[:3]
    lines = tuple(f"{kind.label}, {money(kinds[kind])} in all. {NEXT_STEPS[kind]}" for kind in chosen)
    return [Section("What to change", lines)] if lines else []


def quota_sections(
    spending: Spending, by: By | str = By.CAUSE, most: int | None = _QUOTA_ROWS, *, names: bool = True
) -> list[Section]:
    """For each meter, how far it moved and what its movement is put down to."""
    sections = []
    for use in spending.quota:
        own = _own_quota_groups(spending, use, By(by), names=names)
        if most is not None and by != By.DAY and len(own) > most + 1:
            own[most:] = [QuotaGroup(f"{len(own) - most:,} more", sum(group.points for group in own[most:]))]
        rows = ((group.label, _about(group.points)) for group in own + _other_quota_groups(use))
        window = window_words(use.meter.window_minutes)
        title = f"{agent_named(use.meter.agent).title} {one_line(use.meter.limit, 24)}".strip()
        headings = (by.capitalize(), f">Of the {window}")
        sections.append(table(f"{title} limit: {window}", headings, rows, _meter_sentence(use)))
    return sections


def _meter_sentence(use: QuotaUse) -> str:
    latest = use.latest
    points = f"{use.moved_points:,.1f}".removesuffix(".0")
    moved = f"It moved {points} point{'' if points == '1' else 's'}"
    if not use.moved_points:
        moved = "It was not seen to move"
    if use.windows > 1:
        moved += f" over {use.windows:,} windows"
    if use.moved_points:
        moved += ", shared out here by price"
    if end_of(latest) <= time.time():
        return (
            f"{moved}. It was last seen at {latest.used_percent:.0f}%, on {date.fromtimestamp(latest.time)}."
        )
    stood = f"It stood at {latest.used_percent:.0f}% {ago(latest.time)}"
    if latest.resets_at:
        stood += time.strftime(", and resets on %Y-%m-%d at %H:%M", time.localtime(latest.resets_at))
    return f"{moved}. {stood}."


def change_sections(spending: Spending, *, names: bool = True) -> list[Section]:
    """What each change that was applied should move, before and after."""
    sections = []
    for effect in spending.changes:
        is_named = effect.change.subjects and not names
        title = _PRIVATE_TITLES.get(effect.change.kind, "A change") if is_named else one_line(effect.title)
        sides = (effect.before, effect.after)
        rows = [
            (_MEASURE_WORDS[effect.measure], *(_measured(effect.measure, side) for side in sides)),
            ("Whole cost of 100 calls", *(money(side.usd * 100 if side else None) for side in sides)),
            ("Calls", *(f"{side.calls if side else 0:,}" for side in sides)),
        ]
        note = "Up to two weeks on each side. The work differed too, so the change need not be the cause."
        if not effect.after:
            note = "No session has been started since."
        headings = (agent_named(effect.change.agent).title, ">Before", ">After")
        sections.append(table(f"↓ {effect.day}: {title}", headings, rows, notes=[note]))
    return sections


def _measured(measure: Measure, average: Average | None) -> str:
    if average is None:
        return "-"
    return money(average.value * 100) if measure.endswith("usd") else short_count(average.value)
