"""One line on a session, and the fields that it is made from."""

import re
from collections.abc import Callable
from typing import Any

from ctxtop.core.agents.hooks.status_input import Quota, StatusInput
from ctxtop.core.analysis.advice.decision import decide
from ctxtop.core.analysis.costs.money import money
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import folder_name, one_line, plural, short_count
from ctxtop.core.integrations.status.figures import StatusFigures
from ctxtop.core.views import verdict as words

DEFAULT_FORMAT = "verdict,fill,calls_left,cache,largest,compactions"

_SEPARATOR = " · "
_NOT_STARTED = "no calls yet"
_COLOURS = {1: "\x1b[1;33m", 2: "\x1b[1;31m"}  # Yellow and red, by the verdict's urgency.
_PLAIN = "\x1b[0m"
_LOW_QUOTA = 80
_FIELD = r"\{\s*([\w.-]+)\s*\}"
_FIELD_LIST = r"[\w.-]+([,\s]+[\w.-]+)*,?"


def shows_cost(format: str) -> bool:
    """Whether a format needs the session's bill, which is not worked out otherwise."""
    return "cost" in re.split(r"[^\w.]+", format.lower())


class StatusLine:
    """Each field is text, which is empty where there is nothing to say."""

    def __init__(self, figures: StatusFigures, agent_input: StatusInput, format: str, now: float) -> None:
        self.figures = figures
        self._agent_input = agent_input
        self._format = format
        self._now = now
        self.tokens = sum(figures.composition.values())
        situation = figures.situation
        if situation and agent_input.cache_expires_at is not None:
            situation = situation._replace(cache_expires_at=agent_input.cache_expires_at)
        self.decision = decide(situation, now) if situation else None
        self._fields: dict[str, Callable[[], str]] = {
            "fill": self._fill,
            "tokens": self._size,
            "window": self._window,
            "percent": self._percent,
            "largest": self._largest,
            "calls_left": self._calls_left,
            "verdict": self._verdict,
            "reason": lambda: words.reason(self.decision, now) if self.decision else "",
            "cache": self._cache,
            "compactions": lambda: plural(figures.compactions, "compaction") if figures.compactions else "",
            "cost": self._cost,
            "quota": lambda: ", ".join(map(self._quota, agent_input.quotas)),
            "model": lambda: one_line(agent_input.model_title or figures.model),
            "project": lambda: folder_name(agent_input.project or figures.cwd),
        }

    @property
    def is_for_agent(self) -> bool:
        """An agent asked for the line, and will draw it."""
        return self._agent_input.given is not None

    def text(self, columns: int | None = None, *, colour: bool = False) -> str:
        """The line for a list of fields, `verdict,fill`, or for a template, `{percent} | {verdict}`.

        A list loses fields from its end until it fits a terminal of so many `columns`.
        """
        format = self._format
        if re.fullmatch(_FIELD_LIST, format.strip()):
            fields = [self.field(name) for name in format.replace(",", " ").split()]
            parts = self._fitted([field for field in fields if field], columns)
        elif re.search(_FIELD, format):
            parts = [self._filled(part) for part in format.split(_SEPARATOR)]
        else:
            raise CtxtopError(
                f"The format {format!r} names no field. The fields are {', '.join(self._fields)}."
            )
        line = _SEPARATOR.join(filter(None, parts)) or ("" if self.tokens else _NOT_STARTED)
        return self._coloured(line) if colour else line

    def _fitted(self, parts: list[str], columns: int | None) -> list[str]:
        """The first part stays, and the verdict stays wherever it is listed."""
        if columns is None:
            return parts
        room = columns - self._agent_input.margin
        verdict = self._verdict()
        for part in reversed(parts[1:]):
            if part != verdict and len(_SEPARATOR.join(parts)) > room:
                parts.remove(part)
        if len(_SEPARATOR.join(parts)) > room:
            return [self._verdict_label() if part == verdict else part for part in parts]
        return parts

    def _coloured(self, line: str) -> str:
        if not (self.decision and self.decision.urgency):
            return line
        verdict = self._verdict() if self._verdict() in line else self._verdict_label()
        return line.replace(verdict, f"{_COLOURS[self.decision.urgency]}{verdict}{_PLAIN}", 1)

    def _filled(self, template: str) -> str:
        """A piece of a template, or nothing if all of its fields are empty."""
        values = {name: self.field(name) for name in re.findall(_FIELD, template)}
        is_empty = bool(values) and not any(values.values())
        return "" if is_empty else re.sub(_FIELD, lambda found: values[found[1]], template)

    def field(self, name: str) -> str:
        if field := self._fields.get(name.lower().replace("-", "_")):
            return field()
        value: Any = self._agent_input.given or {}
        # An agent leaves out what does not apply, so a path that leads nowhere is no mistake.
        if "." not in name and name not in value:
            raise CtxtopError(
                f"There is no field {name}. The fields are {', '.join(self._fields)}, "
                "and paths into the agent's input such as input.session_name."
            )
        for key in name.removeprefix("input.").split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is None or isinstance(value, dict | list):
            return ""
        return f"{round(value, 2):.12g}" if isinstance(value, float) else one_line(str(value))

    def _fill(self) -> str:
        if not self.tokens:
            return _NOT_STARTED
        window = self._window()
        return f"{self._size()}/{window} {self._percent()}" if window else f"{self._size()} tokens"

    def _size(self) -> str:
        if not self.tokens:
            return ""
        return f"~{short_count(self.tokens)}" if self.figures.is_estimate else short_count(self.tokens)

    def _window(self) -> str:
        if not (window := self.figures.window_tokens):
            return ""
        return f"{short_count(window)}?" if self.figures.other_window_tokens else short_count(window)

    def _percent(self) -> str:
        window = self.figures.window_tokens
        return f"{self.tokens / window:.0%}" if window else ""

    def _largest(self) -> str:
        if not self.tokens:
            return ""
        category, tokens = max(self.figures.composition.items(), key=lambda item: item[1])
        return f"{category.replace('_', ' ')} ~{tokens / self.tokens:.0%}"

    def _calls_left(self) -> str:
        if self.figures.situation is None:
            return ""
        window = self.figures.window_tokens
        trigger = self.figures.compacts_at_tokens
        if window and (other := self.figures.other_window_tokens):
            return f"window is {short_count(window)} or {short_count(other)}"
        compacts = trigger != window
        if compacts and trigger and self.tokens > trigger:
            when = "is due" if self.figures.compacts_within_turn else "waits for your next prompt"
            return f"past the trigger, auto-compaction {when}"
        return words.calls_left_words(self.figures.calls_left, compacts=compacts)

    def _verdict(self) -> str:
        """Empty while there is nothing to do."""
        if not (self.decision and self.decision.urgency):
            return ""
        return ": ".join(filter(None, (self._verdict_label(), words.short_reason(self.decision))))

    def _verdict_label(self) -> str:
        return words.verdict_label(self.decision.verdict) if self.decision else ""

    def _cache(self) -> str:
        expires_at = self.decision.situation.cache_expires_at if self.decision else None
        countdown = words.cache_countdown(expires_at, self._now)
        return f"cache {countdown}" if countdown else ""

    def _cost(self) -> str:
        dollars = self.figures.cost_usd if self._agent_input.cost_usd is None else self._agent_input.cost_usd
        return "" if dollars is None else money(dollars)

    def _quota(self, quota: Quota) -> str:
        left = (quota.resets_at or 0) - self._now
        resets = (
            f" (resets in {words.duration(left)})" if left > 0 and quota.used_percent >= _LOW_QUOTA else ""
        )
        return f"{quota.name} {quota.used_percent:.0f}%{resets}"
