"""One line on a session, and the fields that it is made from."""

import re
from collections.abc import Callable
from typing import Any

from ctxtop.core.agents.agent import Quota, StatusInput
from ctxtop.core.analysis.advice.decision import Verdict, decide
from ctxtop.core.analysis.prices.money import money
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.integrations.status.figures import StatusFigures
from ctxtop.core.model.records import Category, folder_name
from ctxtop.core.views import verdict as words

DEFAULT_FORMAT = "fill,largest,calls_left,verdict,cache,compactions"

_SEPARATOR = " · "
_NOT_STARTED = "no calls yet"
_LOW_QUOTA = 80
_FIELD = re.compile(r"\{\s*([\w.-]+)\s*\}")
_FIELD_LIST = re.compile(r"[\w.-]+([,\s]+[\w.-]+)*,?")


class Status(Document):
    line: str
    prompt_tokens: int
    """Of the last call. After a compaction or a fork, an estimate for the next one."""
    window_tokens: int | None
    """The window that the agent itself shows."""
    other_window_tokens: int | None
    """Another size that the window may yet turn out to have."""
    compacts_at_tokens: int | None
    calls_left: int | None
    calls_left_range: tuple[int, int] | None
    composition: dict[Category, int]
    largest_category: Category | None
    largest_category_tokens: int
    just_compacted: bool
    compactions: int
    verdict: Verdict | None
    reason: str
    cache_expires_at: float | None
    """A Unix time."""


def shows_cost(format: str) -> bool:
    """Whether a format needs the session's bill, which is not worked out otherwise."""
    return "cost" in re.split(r"[^\w.]+", format.lower())


class StatusLine:
    """Each field is text, which is empty where there is nothing to say."""

    def __init__(self, figures: StatusFigures, told: StatusInput, now: float) -> None:
        self._figures, self._told, self._now = figures, told, now
        self._tokens = sum(figures.composition.values())
        situation = figures.situation
        if situation and told.cache_expires_at is not None:
            situation = situation._replace(cache_expires_at=told.cache_expires_at)
        self._decision = decide(situation, now) if situation else None
        self._fields: dict[str, Callable[[], str]] = {
            "fill": self._fill,
            "tokens": self._size,
            "window": self._window,
            "percent": self._percent,
            "largest": self._largest,
            "calls_left": self._calls_left,
            "verdict": self._verdict,
            "reason": lambda: words.reason(self._decision, now) if self._decision else "",
            "cache": self._cache,
            "compactions": lambda: plural(figures.compactions, "compaction") if figures.compactions else "",
            "cost": self._cost,
            "quota": lambda: ", ".join(map(self._quota, told.quotas)),
            "model": lambda: one_line(told.model_title or figures.model),
            "project": lambda: folder_name(told.project or figures.cwd),
        }

    def document(self, format: str = DEFAULT_FORMAT) -> Status:
        figures, decision = self._figures, self._decision
        composition, left = figures.composition, figures.calls_left
        largest = max(composition, key=composition.__getitem__, default=None)
        return Status(
            line=self.text(format),
            prompt_tokens=self._tokens,
            window_tokens=figures.limits.window_tokens,
            other_window_tokens=figures.limits.other_window_tokens,
            compacts_at_tokens=figures.limits.compacts_at_tokens,
            calls_left=left.likely if left else None,
            calls_left_range=(left.low, left.high) if left else None,
            composition=composition,
            largest_category=largest,
            largest_category_tokens=composition[largest] if largest else 0,
            just_compacted=figures.just_compacted,
            compactions=figures.compactions,
            verdict=decision.verdict if decision else None,
            reason=self._field("reason"),
            cache_expires_at=decision.situation.cache_expires_at if decision else None,
        )

    def text(self, format: str) -> str:
        """The line for a list of fields, `fill,verdict`, or for a template, `{percent} | {verdict}`."""
        if _FIELD_LIST.fullmatch(format.strip()):
            parts = [self._field(name) for name in format.replace(",", " ").split()]
        elif _FIELD.search(format):
            parts = [self._filled(part) for part in format.split(_SEPARATOR)]
        else:
            raise CtxtopError(
                f"The format {format!r} names no field. The fields are {', '.join(self._fields)}."
            )
        return _SEPARATOR.join(filter(None, parts)) or ("" if self._tokens else _NOT_STARTED)

    def _filled(self, template: str) -> str:
        """A piece of a template, or nothing if all of its fields are empty."""
        values = {name: self._field(name) for name in _FIELD.findall(template)}
        is_empty = bool(values) and not any(values.values())
        return "" if is_empty else _FIELD.sub(lambda found: values[found[1]], template)

    def _field(self, name: str) -> str:
        if field := self._fields.get(name.lower().replace("-", "_")):
            return field()
        value: Any = self._told.given or {}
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
        if not self._tokens:
            return _NOT_STARTED
        window = self._window()
        return f"{self._size()}/{window} {self._percent()}" if window else f"{self._size()} tokens"

    def _size(self) -> str:
        if not self._tokens:
            return ""
        return f"~{short_count(self._tokens)}" if self._figures.is_estimate else short_count(self._tokens)

    def _window(self) -> str:
        if not (window := self._figures.limits.window_tokens):
            return ""
        return f"{short_count(window)}?" if self._figures.limits.is_unsure else short_count(window)

    def _percent(self) -> str:
        window = self._figures.limits.window_tokens
        return f"{self._tokens / window:.0%}" if window else ""

    def _largest(self) -> str:
        if not self._tokens:
            return ""
        category, tokens = max(self._figures.composition.items(), key=lambda item: item[1])
        return f"{category.label.lower()} ~{tokens / self._tokens:.0%}"

    def _calls_left(self) -> str:
        if self._figures.situation is None:
            return ""
        limits = self._figures.limits
        if limits.window_tokens and limits.other_window_tokens:
            return (
                f"window is {short_count(limits.window_tokens)} or {short_count(limits.other_window_tokens)}"
            )
        compacts = limits.compacts_at_tokens != limits.window_tokens
        if compacts and limits.compacts_at_tokens and self._tokens > limits.compacts_at_tokens:
            when = "is due" if self._figures.compacts_within_turn else "waits for your next prompt"
            return f"past the trigger, auto-compaction {when}"
        return words.calls_left_words(self._figures.calls_left, compacts=compacts)

    def _verdict(self) -> str:
        if self._decision is None:
            return ""
        label = words.verdict_label(self._decision.verdict)
        # That the trigger is near has a field of its own.
        return f"{label}: {words.short_reason(self._decision)}" if self._decision.cause == "saving" else label

    def _cache(self) -> str:
        expires_at = self._decision.situation.cache_expires_at if self._decision else None
        countdown = words.cache_countdown(expires_at, self._now)
        return f"cache {countdown}" if countdown else ""

    def _cost(self) -> str:
        dollars = self._figures.cost_usd if self._told.cost_usd is None else self._told.cost_usd
        return "" if dollars is None else money(dollars)

    def _quota(self, quota: Quota) -> str:
        left = (quota.resets_at or 0) - self._now
        resets = (
            f" (resets in {words.duration(left)})" if left > 0 and quota.used_percent >= _LOW_QUOTA else ""
        )
        return f"{quota.name} {quota.used_percent:.0f}%{resets}"
