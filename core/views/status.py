"""One line on a session, and the fields that it is made from."""

import re
from collections.abc import Callable
from typing import Any

from ctxtop.core.agents.agent import Quota, StatusInput
from ctxtop.core.analysis.advice.decision import Decision, Verdict, decide
from ctxtop.core.analysis.prices.money import money
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.integrations.status.figures import StatusFigures
from ctxtop.core.model.records import Category, folder_name
from ctxtop.core.session.session import Session
from ctxtop.core.views import verdict as words
from ctxtop.core.views.document import Document

DEFAULT_FORMAT = "fill,largest,calls_left,verdict,cache,compactions"

_SEPARATOR = " · "
_NOT_STARTED = "no calls yet"
_LOW_QUOTA = 80
_FIELD = re.compile(r"\{\s*([\w.-]+)\s*\}")
_FIELD_LIST = re.compile(r"[\w.-]+([,\s]+[\w.-]+)*,?")


class Status(Document, kw_only=True):
    line: str
    prompt_tokens: int = 0
    """Of the last call. After a compaction or a fork, an estimate for the next one."""
    window_tokens: int | None = None
    """The window that the agent itself shows."""
    other_window_tokens: int | None = None
    """Another size that the window may yet turn out to have."""
    compacts_at_tokens: int | None = None
    calls_left: int | None = None
    calls_left_range: tuple[int, int] | None = None
    composition: dict[Category, int] = {}  # noqa: RUF012
    largest_category: Category | None = None
    largest_category_tokens: int = 0
    just_compacted: bool = False
    compactions: int = 0
    verdict: Verdict | None = None
    reason: str = ""
    cache_expires_at: float | None = None
    """A Unix time."""


class StatusLine:
    """Each field is text, which is empty where there is nothing to say."""

    def __init__(
        self, session: Session | None, figures: StatusFigures | None, told: StatusInput, now: float
    ) -> None:
        self._session, self._figures, self._told, self._now = session, figures, told, now
        self._decision: Decision | None = None
        if figures and figures.situation:
            self._decision = decide(figures.situation, now)
        self._tokens = sum(figures.composition.values()) if figures else 0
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
            "compactions": lambda: plural(count, "compaction") if (count := self._compactions()) else "",
            "cost": self._cost,
            "quota": lambda: ", ".join(map(self._quota, told.quotas)),
            "model": lambda: one_line(told.model_title or (session.model if session else "")),
            "project": lambda: folder_name(told.project or (session.reader.cwd if session else "")),
        }

    def document(self, format: str = DEFAULT_FORMAT) -> Status:
        status = Status(line=self.text(format))
        if self._figures is None or self._session is None:
            return status
        composition, limits, _, left, situation = self._figures
        status.prompt_tokens, status.composition = self._tokens, composition
        status.window_tokens, status.other_window_tokens = limits.window_tokens, limits.other_window_tokens
        status.compacts_at_tokens = limits.compacts_at_tokens
        status.largest_category = max(composition, key=composition.__getitem__)
        status.largest_category_tokens = composition[status.largest_category]
        status.just_compacted, status.compactions = self._session.just_compacted, self._compactions()
        if left:
            status.calls_left, status.calls_left_range = left.likely, (left.low, left.high)
        if self._decision and situation:
            status.verdict, status.reason = self._decision.verdict, self._field("reason")
            status.cache_expires_at = situation.cache_expires_at
        return status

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
        return _SEPARATOR.join(filter(None, parts)) or ("" if self._figures else _NOT_STARTED)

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
        if self._figures is None:
            return _NOT_STARTED
        window = self._window()
        return f"{self._size()}/{window} {self._percent()}" if window else f"{self._size()} tokens"

    def _size(self) -> str:
        if self._figures is None:
            return ""
        return f"~{short_count(self._tokens)}" if self._figures.is_estimate else short_count(self._tokens)

    def _window(self) -> str:
        if self._figures is None or not (window := self._figures.limits.window_tokens):
            return ""
        return f"{short_count(window)}?" if self._figures.limits.is_unsure else short_count(window)

    def _percent(self) -> str:
        window = self._figures.limits.window_tokens if self._figures else None
        return f"{self._tokens / window:.0%}" if window else ""

    def _largest(self) -> str:
        if self._figures is None or not self._tokens:
            return ""
        category, tokens = max(self._figures.composition.items(), key=lambda item: item[1])
        return f"{category.label.lower()} ~{tokens / self._tokens:.0%}"

    def _calls_left(self) -> str:
        if self._figures is None or self._figures.situation is None:
            return ""
        limits = self._figures.limits
        if limits.window_tokens and limits.other_window_tokens:
            return (
                f"window is {short_count(limits.window_tokens)} or {short_count(limits.other_window_tokens)}"
            )
        compacts = limits.compacts_at_tokens != limits.window_tokens
        if compacts and limits.compacts_at_tokens and self._tokens > limits.compacts_at_tokens:
            return "past the trigger, auto-compaction is due"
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

    def _compactions(self) -> int:
        return len(self._session.reader.compactions) if self._session else 0

    def _cost(self) -> str:
        dollars = self._told.cost_usd
        if dollars is None and self._session and self._figures:
            dollars = PriceList().session_cost(self._session)
        return "" if dollars is None else money(dollars)

    def _quota(self, quota: Quota) -> str:
        left = (quota.resets_at or 0) - self._now
        resets = (
            f" (resets in {words.duration(left)})" if left > 0 and quota.used_percent >= _LOW_QUOTA else ""
        )
        return f"{quota.name} {quota.used_percent:.0f}%{resets}"
