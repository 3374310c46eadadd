"""What other habits and settings would have saved, as a document and in words."""

from msgspec import Struct

from ctxtop.core.agents.settings.setup import CHARACTERS_PER_TOKEN, Setting
from ctxtop.core.analysis.costs.money import money
from ctxtop.core.analysis.whatif.applied import ChangeKind
from ctxtop.core.analysis.whatif.ranking import ChangeRanking
from ctxtop.core.analysis.whatif.replay import SettingChange
from ctxtop.core.analysis.whatif.trial import ReplayedSession
from ctxtop.core.base.document import Document
from ctxtop.core.base.json_values import Settings
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.tools import sessions_words

_NAMED = 3
# A smaller saving is within the replay's error, and not worth a person's attention.
LEAST_SHARE = 0.01
# A setting is made once and a habit has to be kept up, so the habit must save clearly more.
_ABOUT_THE_SAME = 0.8
_COMPACTING_SETTINGS = ("auto_compact_size", "compact_after_turn")
_HABITS = ("follow_verdict", "compact_before_idle")
_OVERLAP = "Each change was tried by itself. The savings overlap, so do not add them."
CAVEAT = (
    "The agent's behaviour is taken as unchanged, apart from the files that it reads again and the extra"
    " calls that it makes after a compaction. Fewer tokens can mean worse answers. Prices are list prices,"
    " whatever your plan."
)


class ChangeRow(Struct):
    kind: ChangeKind
    agent: str
    title: str
    saving_usd: float | None
    """Of this change alone. None if no session has a price."""
    saving_tokens: int
    """Prompt tokens, summed over calls."""
    saving_share: float
    """Of the bill or, with no price, of the prompt tokens."""
    sessions: int
    effect: str
    how: str
    paste: str
    file: str
    """Where `paste` goes. Empty if it is typed to the agent."""
    can_apply: bool
    """`whatif --apply` can make it, by merging `values` into the file at `path`."""
    is_applied: bool
    """That file already has the values."""
    path: str
    values: Settings
    project: str
    """The one that the setting is for. Empty if it holds in every project."""
    agent_name: str
    size: int
    """The trigger, the cap, or the tokens that `subjects` add to a call."""
    subjects: tuple[str, ...]
    """The servers, tools, skills or files to leave out."""


class WhatIf(Document):
    sessions: list[ReplayedSession]
    changes: list[ChangeRow]
    """Worth most first, and numbered from 1 for `--apply`. Their savings overlap, so do not add them."""
    no_gain: list[ChangeRow]
    """The changes that would have saved under 1%, and habits that a setting does about as well as."""
    cost_usd: float | None
    """Of the sessions that have a price."""
    caveat: str
    skipped: list[str]


def whatif_report(ranking: ChangeRanking) -> WhatIf:
    costs = [session.cost_usd for session in ranking.sessions if session.cost_usd is not None]
    bill = sum(costs) if any(costs) else None
    tokens = sum(session.prompt_tokens for session in ranking.sessions)
    rows = [_row(change, bill, tokens) for change in ranking.changes]
    worthwhile = [row for row in rows if row.saving_share >= LEAST_SHARE]
    habits = [row for row, change in zip(rows, ranking.changes, strict=True) if _is_habit(change)]
    replaced = [habit for habit in habits if any(_replaces(other, habit) for other in worthwhile)]
    changes = [row for row in worthwhile if row not in replaced]
    return WhatIf(
        sessions=ranking.sessions,
        changes=changes,
        no_gain=[row for row in rows if row not in changes],
        cost_usd=bill,
        caveat=CAVEAT,
        skipped=ranking.skipped,
    )


def _is_habit(change: SettingChange) -> bool:
    """Following the verdict is no habit where there is a step that has it done for the person."""
    return change.kind in _HABITS and not (change.setting and change.setting.step)


def _replaces(setting: ChangeRow, habit: ChangeRow) -> bool:
    """Whether a setting that has the agent compact saves about as much as a habit of compacting."""
    return (
        setting.kind in _COMPACTING_SETTINGS
        and setting.agent == habit.agent
        and setting.saving_share >= habit.saving_share * _ABOUT_THE_SAME
    )


def whatif_sections(report: WhatIf, days: int | None, *, full: bool = False) -> list[Section]:
    """Each change with its setting. `days` is for a replay of recent sessions. `full` adds those left out."""
    is_mixed = len({session.agent for session in report.sessions}) > 1
    sections = [Section("What if", _summary(report, days))]
    for number, row in enumerate(report.changes, 1):
        if row.is_applied:  # It stays in the ranking, or repeating an `--apply` would make the next change.
            title = f"{number}. Already applied: {_title(row, is_mixed)}"
            sentence = f"It is in {row.file}, and would have saved {_share(row)} ({_saving(row)})."
            sections.append(Section(title, (sentence,), subjects=(row,)))
            continue
        title = f"{number}. {_title(row, is_mixed)}: saves {_share(row)} ({_saving(row)})"
        step = row.how.removesuffix(f" {row.paste}")
        sentence = " ".join(filter(None, (row.effect, _at_breaks(row, report), step)))
        sections.append(Section(title, (sentence,), paste=row.paste, subjects=(row,)))
    if full and report.no_gain:
        rows = ((_saving(row), _share(row), _title(row, is_mixed)) for row in report.no_gain)
        sections.append(table("Left out", (">Saves", ">Share", "Change"), rows))
    if report.changes:
        sections.append(Section("Before you act", (_OVERLAP, CAVEAT) if report.changes[1:] else (CAVEAT,)))
    return sections


def _at_breaks(row: ChangeRow, report: WhatIf) -> str:
    """For a trigger that interrupts tasks and has taken the verdict's place, what the verdict would save."""
    for other in report.no_gain:
        is_rival = row.kind == "auto_compact_size" and other.kind == "follow_verdict"
        if is_rival and other.agent == row.agent and other.saving_share >= LEAST_SHARE:
            return f"Compacting at breaks, when ctxtop says so, would have saved {_share(other)}."
    return ""


def _summary(report: WhatIf, days: int | None) -> tuple[str, ...]:
    sessions = report.sessions
    subagents = sum(session.is_subagent for session in sessions)
    replayed = sessions_words(len(sessions) - subagents, subagents)
    scope = f" from the last {plural(days, 'day')}, each from its start" if days else ""
    calls = plural(sum(session.calls for session in sessions), "call")
    bill = "" if report.cost_usd is None else f", which cost {money(report.cost_usd)}"
    lines = [f"Replayed {replayed}{scope}: {calls}{bill}."]
    unpriced = [session for session in sessions if session.cost_usd is None]
    if count := sum(not session.is_subagent for session in unpriced):
        lines.append(f"{plural(count, 'session has', 'sessions have')} no price; --price gives one.")
    elif unpriced:  # Some agents bill them only in their session's total.
        lines.append(f"{plural(len(unpriced), 'sub-agent has', 'sub-agents have')} no separate cost.")
    if any(row.saving_usd is None for row in report.changes):
        lines.append("A saving in tokens counts each token once for every call that would have carried it.")
    if report.skipped:
        lines.append(f"{len(report.skipped):,} left out, such as {one_line(report.skipped[0], 300)}")
    if not report.changes:
        lines.append(f"None of the changes tried would have saved {LEAST_SHARE:.0%}.")
    return tuple(lines)


def _row(change: SettingChange, bill: float | None, prompt_tokens: int) -> ChangeRow:
    title, effect = _describe(change)
    usd = change.saving_usd
    tokens = change.saving_tokens
    is_priced = bill is not None and (usd != 0 or not tokens)
    setting = change.setting or Setting("")
    return ChangeRow(
        kind=change.kind,
        agent=change.agent_title,
        title=title,
        saving_usd=usd if is_priced else None,
        saving_tokens=tokens,
        saving_share=usd / bill if is_priced and bill else tokens / max(1, prompt_tokens),
        sessions=change.sessions,
        effect=effect,
        how=f"{_instruction(change, setting)} {setting.text}",
        paste=setting.text,
        file=setting.file,
        can_apply=bool(setting.path),
        is_applied=setting.is_in_place,
        path=setting.path,
        values=setting.values,
        project=change.project,
        agent_name=change.agent,
        size=change.size,
        subjects=change.subjects,
    )


def _describe(change: SettingChange) -> tuple[str, str]:
    """A change's title, and what it would have done."""
    size = short_count(change.size)
    compactions = plural(change.times, "more compaction")
    where = f"in {plural(change.sessions, 'session')}"
    names = ", ".join(one_line(name, 80) for name in change.subjects[:_NAMED])
    if len(change.subjects) > _NAMED:
        names += f" and {len(change.subjects) - _NAMED:,} more"
    match change.kind:
        case "follow_verdict":
            return "Compact when ctxtop says so", f"{compactions} {where}, each at a break."
        case "auto_compact_size":
            effect = f"{compactions} {where}, some in the middle of a task."
            if change.setting and str(change.size) not in change.setting.text:
                effect += " The setting's number is the one that gives that size."
            return f"Auto-compact at {size}", effect
        case "compact_after_turn":
            return f"Compact after each turn past {size}", f"{compactions} {where}, each at a break."
        case "compact_before_idle":
            return "Compact before long pauses", f"{compactions} {where}, each before the cache lapsed."
        case "output_cap":
            results = plural(change.times, "longer result")
            return (
                f"Cap command output at {change.size * CHARACTERS_PER_TOKEN:,} characters",
                f"{results} {where} would have been cut or left as a short preview, code and diffs too."
                " The agent may ask for the rest.",
            )
        case "long_cache" | "long_subagent_cache":
            avoided = plural(change.times, "cache miss", "cache misses")
            cache = "the cache" if change.kind == "long_cache" else "sub-agents' cache"
            return f"Keep {cache} for an hour", f"{avoided} avoided, net of the dearer writes."
        case "drop_server":
            return (
                f"Turn off the server {names}",
                f"It was never called, and added {size} tokens a call {where}.",
            )
        case "drop_tools" | "drop_skills":
            noun = plural(
                len(change.subjects), "unused tool" if change.kind == "drop_tools" else "unused skill"
            )
            return f"Turn off {noun}", f"Never called: {names}, at {size} tokens a call."
        case "drop_memory":
            doubt = "A transcript cannot show whether the agent relied on it; shortening it saves a part."
            return f"Leave out {names}", f"It added {size} tokens a call {where}. {doubt}"


def _instruction(change: SettingChange, setting: Setting) -> str:
    if change.kind == "follow_verdict" and not setting.step:
        return (
            'When `ctxtop status` or the app says "Compact now", '
            "paste the line from `ctxtop advise`, or type:"
        )
    if change.kind == "compact_before_idle":
        return "`ctxtop status` counts down to the expiry. Before you leave, type:"
    words = setting.instruction(change.agent_title)
    return f"{words[0].upper()}{words[1:]}:"


def _title(row: ChangeRow, is_mixed: bool) -> str:
    return f"{row.title} ({row.agent})" if is_mixed else row.title


def _share(row: ChangeRow) -> str:
    return f"{row.saving_share:.1%}"


def _saving(row: ChangeRow) -> str:
    return f"{short_count(row.saving_tokens)} tokens" if row.saving_usd is None else money(row.saving_usd)
