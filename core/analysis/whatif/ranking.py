"""Replaying many sessions, and ranking the changes by what each would have saved."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.settings.setup import Origin, Setting, Setup
from ctxtop.core.analysis.copies import analyse_without_copies
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.many_sessions import Analysis
from ctxtop.core.analysis.whatif.applied import ChangeKind
from ctxtop.core.analysis.whatif.replay import SettingChange
from ctxtop.core.analysis.whatif.trial import (
    Choices,
    ReplayedSession,
    SessionTrial,
    StandingCost,
    Subject,
    try_changes,
    usage_digest,
)
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.session import Session

# Each compaction loses detail, so we offer the largest trigger that saves nearly as much as the best.
_NEARLY_AS_GOOD = 0.9
# A few calls use few tools, so that is no evidence that the agent can do without the others.
_CALLS_TO_CALL_A_TOOL_UNUSED = 500
_MOST_NAMES_IN_A_SETTING = 20


class ChangeRanking(NamedTuple):
    sessions: list[ReplayedSession]
    changes: list[SettingChange]
    """Worth most first. Each was tried by itself, and some would have cost more than they saved."""
    skipped: list[str]
    """Why each of the other sessions could not be read."""


def rank_changes(
    sessions: Sequence[Location | Session],
    choices: Choices,
    overrides: Overrides,
    job: Job,
    *,
    finds_subagents: bool,
) -> ChangeRanking:
    """Replay each session, and add up what each change does to those of one agent.

    Turn `finds_subagents` off if `sessions` has their files already.
    """
    trial_of = functools.partial(
        try_changes, choices=choices, overrides=overrides, prices=PriceList(overrides)
    )
    analysis = Analysis("whatif", "Replaying sessions", trial_of, SessionTrial | None, (choices, overrides))
    already_open = [session for session in sessions if isinstance(session, Session)]
    unread = [session for session in sessions if isinstance(session, Location)]
    unread += [subagent.location for session in already_open for subagent in session.reader.subagents()]
    counted = (entry.call.identity for session in already_open for entry in session.ledger.entries)
    trials = analyse_without_copies(analysis, unread, job, finds_subagents=finds_subagents, counted=counted)
    replayed: list[ReplayedSession] = []
    skipped: list[str] = []
    tallies: dict[str, _Tally] = {}
    for trial in itertools.chain(map(trial_of, already_open), trials):
        if isinstance(trial, str):
            skipped.append(trial)
        elif trial:
            replayed.append(trial.session)
            if trial.session.agent not in tallies:
                tallies[trial.session.agent] = _Tally(trial)
            tallies[trial.session.agent].add(trial)
    if skipped and not replayed:
        raise CtxtopError(skipped[0])
    if not replayed:
        raise NothingFound("No session has made a call, so there is nothing to replay.")
    changes = (change for tally in tallies.values() for change in tally.changes() if change.setting)
    return ChangeRanking(replayed, sorted(changes, key=SettingChange.worth, reverse=True), skipped)


def _recency(trial: SessionTrial) -> tuple[bool, str]:
    """Settings are worked out for a person's own last session, since a sub-agent may have another model."""
    return not trial.session.is_subagent, trial.ended


class _Tally:
    """Adds up one agent's trials as they come, so that memory does not grow with their details."""

    def __init__(self, first: SessionTrial) -> None:
        self._agent = agent_named(first.session.agent)
        self._newest = first
        self._newest_with_trigger: dict[int, tuple[SessionTrial, int]] = {}
        """For each trigger, the last session that it was tried on, and that session's window."""
        self._totals: dict[tuple[ChangeKind, int], SettingChange] = {}
        self._standing: dict[Subject, StandingCost] = defaultdict(StandingCost)
        self._offered_in: dict[Subject, int] = defaultdict(int)
        self._used: set[int] = set()
        self._origins: dict[str, Origin] = {}
        """One for each folder that a session worked in."""

    def add(self, trial: SessionTrial) -> None:
        self._newest = max(self._newest, trial, key=_recency)
        self._used |= trial.used
        self._origins[trial.origin.cwd] = trial.origin
        for change in trial.changes:
            if change.window_tokens:
                known = self._newest_with_trigger.get(change.size)
                if known is None or _recency(known[0]) < _recency(trial):
                    self._newest_with_trigger[change.size] = trial, change.window_tokens
            if total := self._totals.get((change.kind, change.size)):
                total.add(change)
            else:
                self._totals[change.kind, change.size] = change
        for subject, cost in trial.standing.items():
            self._standing[subject].add(cost.usd, cost.token_calls, cost.calls)
            self._offered_in[subject] += 1

    @functools.cached_property
    def _setup(self) -> Setup:
        return self._setup_of(self._newest)

    @functools.cached_property
    def _project(self) -> str:
        """The one project on this machine that all the sessions are of. Empty if there is none."""
        project = self._newest.origin.project
        is_shared = all(origin.project == project for origin in self._origins.values())
        return project if is_shared and os.path.isabs(project) and os.path.isdir(project) else ""

    def _setup_of(self, trial: SessionTrial) -> Setup:
        """Settings are written for a session's last model, and for no old version: they go into today's.

        A saving over several projects needs a setting that holds in all of them.
        """
        origin = trial.origin
        cwd = origin.cwd if os.path.isdir(origin.cwd) else self._project
        return self._agent.setup(replace(origin, version="", cwd=cwd if self._project else ""))

    def changes(self) -> Iterator[SettingChange]:
        """The changes as a person would make them: one trigger of each kind, and unused skills together."""
        for change in itertools.chain(self._best_of_each_kind(), self._removals()):
            change.agent = self._agent.name
            change.agent_title = self._agent.title
            if change.setting and self._is_for_one_project(change.setting):
                change.project = self._project
            yield change

    def _is_for_one_project(self, setting: Setting) -> bool:
        """Whether its file is in the project. Those in the home folder hold everywhere."""
        if not setting.path or self._project in ("", str(Path.home())):
            return False
        return Path(os.path.realpath(Path(setting.path).parent)).is_relative_to(self._project)

    def _best_of_each_kind(self) -> Iterator[SettingChange]:
        by_kind: dict[ChangeKind, list[SettingChange]] = defaultdict(list)
        for change in self._totals.values():
            change.setting = self._setting(change.kind, change.size)
            if change.setting:
                by_kind[change.kind].append(change)
        for sizes in by_kind.values():
            best = max(sizes, key=SettingChange.worth)
            enough = best.saving_usd * _NEARLY_AS_GOOD
            close = (change for change in sizes if 0 < enough <= change.saving_usd)
            yield max(close, key=lambda change: change.size, default=best)

    def _setting(self, kind: ChangeKind, size: int) -> Setting | None:
        match kind:
            case "auto_compact_size":
                if size not in self._newest_with_trigger:
                    return None
                trial, window = self._newest_with_trigger[size]
                return self._setup_of(trial).auto_compact_setting(size, window)
            case "compact_after_turn":
                trial, window = self._newest_with_trigger[size]
                return self._setup_of(trial).after_turn_setting(size, window)
            case "output_cap":
                return self._setup.output_cap_setting(size)
            case "long_cache":
                return self._setup.long_cache_setting()
            case "long_subagent_cache":
                return self._setup.long_subagent_cache_setting()
            case "follow_verdict" if self._can_auto_compact():
                return Setting("ctxtop install --auto-compact", step="to have that done for you, run")
            case _:
                return Setting(self._agent.compact_command) if self._agent.compact_command else None

    def _can_auto_compact(self) -> bool:
        integration = self._agent.integration()
        return integration is not None and integration.can_auto_compact

    def _removals(self) -> Iterator[SettingChange]:
        setup = self._setup
        unused: dict[str, list[Subject]] = defaultdict(list)
        for subject in sorted(self._standing, key=lambda subject: -self._standing[subject].token_calls):
            if usage_digest(subject) not in self._used:
                unused[subject[0]].append(subject)
        for subject in unused["server"]:
            yield self._removal("drop_server", [subject], setup.server_off_setting(subject[1]))
        for subject in unused["memory"]:
            yield self._removal("drop_memory", [subject], setup.memory_off_setting(subject[1]))
        tools = [
            tool for tool in unused["tools"] if self._standing[tool].calls >= _CALLS_TO_CALL_A_TOOL_UNUSED
        ]
        yield from self._joint_removal("drop_skills", unused["skills"], setup.skill_off_setting)
        yield from self._joint_removal("drop_tools", tools, setup.tool_off_setting)

    def _joint_removal(
        self, kind: ChangeKind, subjects: list[Subject], turn_off: Callable[..., Setting | None]
    ) -> Iterator[SettingChange]:
        """One change for the dearest of those that the agent's setting works on."""
        if chosen := [subject for subject in subjects if turn_off(subject[1])][:_MOST_NAMES_IN_A_SETTING]:
            yield self._removal(kind, chosen, turn_off(*(name for _, name in chosen)))

    def _removal(self, kind: ChangeKind, subjects: list[Subject], setting: Setting | None) -> SettingChange:
        costs = [self._standing[subject] for subject in subjects]
        token_calls = sum(cost.token_calls for cost in costs)
        return SettingChange(
            kind=kind,
            size=round(token_calls / max(1, *(cost.calls for cost in costs))),
            setting=setting,
            saving_usd=sum(cost.usd for cost in costs),
            saving_tokens=round(token_calls),
            sessions=max(self._offered_in[subject] for subject in subjects),
            subjects=tuple(name for _, name in subjects),
        )
