"""Replaying many sessions, and ranking the changes by what each would have saved."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ctxtop.core.agents.setup import Setting, Setup
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.whatif.replay import Saving
from ctxtop.core.analysis.whatif.trial import ChangeKind, Choices, Effect, Trial, try_changes, usage_key
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.workers import in_parallel
from ctxtop.core.model.records import Location
from ctxtop.core.session.overrides import Override
from ctxtop.core.session.session import Session, load_session

# Each compaction loses detail, so we offer the largest trigger that saves nearly as much as the best.
_NEARLY_AS_GOOD = 0.9


@dataclass(slots=True)
class SettingChange:
    """One change of habit or setting, over all the sessions of one agent."""

    kind: ChangeKind
    agent: str
    setting: Setting | None
    size: int
    subjects: tuple[str, ...] = ()
    saving: Saving = field(default_factory=Saving)
    times: int = 0
    sessions: int = 0


@dataclass(frozen=True, slots=True)
class ReplayedSession:
    path: str
    agent: str
    calls: int
    prompt_tokens: int
    cost_usd: float | None
    compact_before_calls: list[int]
    saving_usd: float | None
    """From compacting before those calls."""


@dataclass(frozen=True, slots=True)
class Ranking:
    sessions: list[ReplayedSession]
    changes: list[SettingChange]
    """Worth most first. Each was tried by itself, and some would have cost more than they saved."""
    skipped: list[str]
    """Why each of the other sessions could not be read."""


def rank_changes(
    sessions: Sequence[Location | Session],
    choices: Choices,
    given: Override,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Ranking:
    """Replay the sessions, on every core where that is quicker."""
    job = functools.partial(_trial, choices=choices, given=given, prices=PriceList(given))
    unread = [each for each in sessions if isinstance(each, Location)]
    trials = (job(each) for each in sessions if isinstance(each, Session))
    tally, skipped = _Tally(), []
    for source in (trials, in_parallel(job, unread, "Replaying sessions", progress, cancelled)):
        for trial in source:
            if isinstance(trial, Trial):
                tally.add(trial)
            elif trial:
                skipped.append(trial)
    if not tally.sessions:
        raise (
            CtxtopError(skipped[0])
            if skipped
            else NothingFound("No session has made a call, so there is nothing to replay.")
        )
    return Ranking(
        tally.sessions, sorted(tally.changes(), key=lambda change: change.saving, reverse=True), skipped
    )


def _trial(
    source: Location | Session, choices: Choices, given: Override, prices: PriceList
) -> Trial | str | None:
    """A session's trial, or why it could not be read. None if it has made no call."""
    try:
        session = load_session(source) if isinstance(source, Location) else source
        return try_changes(session, choices, given, prices) if session.ledger.entries else None
    except (CtxtopError, OSError) as error:
        location = source if isinstance(source, Location) else source.location
        return str(error) if str(location.path) in str(error) else f"{location}: {error}"


class _Tally:
    """Adds up trials as they come, so that memory does not grow with their effects."""

    def __init__(self) -> None:
        self.sessions: list[ReplayedSession] = []
        self._totals: dict[tuple[str, ChangeKind, str | int], SettingChange] = {}
        self._used: set[tuple[ChangeKind, str]] = set()
        self._setups: dict[str, Setup] = {}

    def add(self, trial: Trial) -> None:
        followed = sum(effect.saving.usd for effect in trial.effects if effect.kind == "follow_verdict")
        self.sessions.append(
            ReplayedSession(
                path=trial.path,
                agent=trial.agent,
                calls=trial.calls,
                prompt_tokens=trial.prompt_tokens,
                cost_usd=trial.cost_usd,
                compact_before_calls=trial.compact_before_calls,
                saving_usd=None if trial.cost_usd is None else followed,
            )
        )
        self._used |= trial.used
        self._setups.setdefault(trial.agent, trial.setup)
        for effect in trial.effects:
            self._add_effect(trial.agent, effect)

    def _add_effect(self, agent: str, effect: Effect) -> None:
        key = agent, effect.kind, effect.subject or effect.size
        if not (change := self._totals.get(key)):
            subjects = (effect.subject,) if effect.subject else ()
            change = self._totals[key] = SettingChange(
                effect.kind, agent, effect.setting, effect.size, subjects
            )
        change.saving = change.saving.plus(effect.saving)
        change.times += effect.times
        change.sessions += 1

    def changes(self) -> Iterator[SettingChange]:
        groups: dict[tuple[str, ChangeKind], list[SettingChange]] = {}
        for change in self._totals.values():
            if not any(usage_key(change.kind, subject) in self._used for subject in change.subjects):
                groups.setdefault((change.agent, change.kind), []).append(change)
        for (agent, kind), group in groups.items():
            yield from (change for change in _offered(kind, group, self._setups[agent]) if change.setting)


def _offered(kind: ChangeKind, group: list[SettingChange], setup: Setup) -> Iterable[SettingChange]:
    """The changes of one kind as a person would make them: one trigger, and all unused skills at once."""
    match kind:
        case "auto_compact_size":
            return [_best_trigger(group)]
        case "drop_server":
            return [replace(each, setting=setup.server_off_setting(each.subjects[0])) for each in group]
        case "drop_memory":
            return [replace(each, setting=setup.memory_off_setting(*each.subjects)) for each in group]
        case "drop_skills" | "drop_tools":
            merged = _merged(group)
            turn_off = setup.skill_off_setting if kind == "drop_skills" else setup.tool_off_setting
            return [replace(merged, setting=turn_off(*merged.subjects))]
        case _:
            return group


def _best_trigger(group: list[SettingChange]) -> SettingChange:
    best = max(group, key=lambda change: change.saving)
    close = (
        each for each in group if best.saving.usd > 0 and each.saving.usd >= best.saving.usd * _NEARLY_AS_GOOD
    )
    return max(close, key=lambda change: change.size, default=best)


def _merged(group: list[SettingChange]) -> SettingChange:
    dearest_first = sorted(group, key=lambda change: change.saving, reverse=True)
    return replace(
        group[0],
        size=sum(change.size for change in group),
        subjects=tuple(change.subjects[0] for change in dearest_first),
        saving=functools.reduce(Saving.plus, (change.saving for change in group)),
        sessions=max(change.sessions for change in group),
    )
