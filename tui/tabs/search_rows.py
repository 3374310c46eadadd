"""The rows of the Search tab, and what the viewer shows for each."""

from collections.abc import Container, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path

from textual.content import Content

from ctxtop.core.api.engines import StorePreview
from ctxtop.core.api.search import Hit, cautions, highlights
from ctxtop.core.api.store import get
from ctxtop.core.base.text import folder_name, one_line, short_count
from ctxtop.core.views.history import fate_words, speaker, when, whereabouts
from ctxtop.core.views.layout import fit_label
from ctxtop.tui.colours import ACCENT, BAD, DIM, GOOD, WARN, spread
from ctxtop.tui.viewable import SHOWN_CHARACTERS, Viewable, any_of
from ctxtop.tui.widgets.rows import Row, note
from ctxtop.tui.workspace import MarkedSource

_LINES_AROUND = 100
_BYTES_AROUND = 3000


def hit_rows(
    hits: Sequence[Hit], query: str, marked: Container[Hashable], *, in_history: bool
) -> Iterator[Row]:
    for hit in hits:
        is_marked = mark_of(hit) in marked
        if in_history:
            yield from _history_rows(hit, is_marked)
        else:
            yield Row(partial(_draw_hit, hit, is_marked), hit.address, hit)
        yield Row(partial(_draw_slice, hit, query))
        if warnings := cautions(hit):
            yield note("  ! " + one_line("; ".join(warnings)), WARN)


def _history_rows(hit: Hit, is_marked: bool) -> Iterator[Row]:
    name = Content.assemble(
        ("✔ " if is_marked else "", GOOD),
        (f"{folder_name(hit.project)} ", ACCENT),
        (one_line(hit.session_title or hit.session), "bold"),
    )
    yield Row(partial(spread, name, Content.styled(when(hit), DIM)), hit.address, hit)
    colour = GOOD if hit.fate == "seen" else WARN
    yield Row(Content.assemble((f"  call {hit.call} · {speaker(hit)} · ", DIM), (fate_words(hit), colour)))


def mark_of(hit: Hit) -> MarkedSource:
    """Returns a mark with only what an export needs, so that it stays the same as the window changes."""
    return MarkedSource(hit.source, Hit(hit.source, hit.address, hit.sha256, hit.text))


def preview_rows(previews: list[StorePreview], words: list[str]) -> Iterator[Row]:
    for preview in previews:
        yield note()
        yield note(one_line(preview.store), "bold")
        if preview.problem:
            yield note(one_line(preview.problem, 300), BAD)
        for finding in preview.findings:
            mark, colour = ("✓", GOOD) if finding.has_word else ("✗", BAD)
            title = f"{preview.store}: {finding.summary}"
            viewable = Viewable(title, partial(str, finding.reply.text), find=words)
            line = Content.styled(one_line(f"{mark} {finding.summary}"), colour)
            yield Row(line, (preview.store, finding.reply.route), viewable)


def matching_line(hit: Hit, words: list[str]) -> str:
    return max(hit.text.split("\n"), key=lambda line: sum(word in line.lower() for word in words))


def viewable_hit(project: Path, hit: Hit, query: str) -> Viewable:
    """Returns the hit with what surrounds it: its whole block, or the nearby part of its source."""
    words = highlights(query, hit.text)
    focus = matching_line(hit, words)
    if hit.transcript:
        whole_block = partial(stored_text, project, hit.address.rpartition(":")[0])
        return Viewable(f"{hit.source} · {fate_words(hit)}", whole_block, find=words, focus=focus)
    is_byte_range = hit.address.removeprefix(hit.source).startswith(":b")
    if hit.line and not is_byte_range:
        first_line = max(1, hit.line - _LINES_AROUND)
        around = f"{first_line}-{hit.line + _LINES_AROUND}"
    else:
        first_line = None
        around = f"b{max(0, (hit.start or 0) - _BYTES_AROUND)}-{(hit.end or 0) + _BYTES_AROUND}"
    title = f"{hit.address} · sha256 {(hit.sha256 or '')[:12]}"
    nearby = partial(stored_text, project, f"{hit.source}:{around}")
    return Viewable(title, nearby, hit.source, words, first_line, focus)


def viewable_source(project: Path, label: str) -> Viewable:
    return Viewable(label, partial(stored_text, project, label), label, first_line=1)


def stored_text(project: Path, address: str) -> str:
    """Looking at a source in the app is not a retrieval by the agent, so it is not logged."""
    return get(address, project, log=False, typed=False).text(SHOWN_CHARACTERS)


def _draw_hit(hit: Hit, is_marked: bool, width: int) -> Content:
    if hit.in_window:
        colour = GOOD
        sign = "●"
    else:
        colour = WARN if hit.entered_at_call else DIM
        sign = "○"
    if is_marked:
        sign = "✔"
    facts = Content.assemble(
        (whereabouts(hit), colour), (f" {'~' + short_count(hit.tokens or 0):>5} tok", DIM)
    )
    label = one_line(hit.source if hit.transcript else hit.address, 300)
    name = Content.assemble((f"{sign} ", colour), (fit_label(label, width - facts.cell_length - 3), "bold"))
    return spread(name, facts, width)


def _draw_slice(hit: Hit, query: str, width: int) -> Content:
    words = highlights(query, hit.text)
    line = one_line(matching_line(hit, words), 2000)
    # The last word to appear is the one that a narrow pane would cut off.
    at = max((line.lower().find(word) for word in words), default=0)
    text = Content.styled("  " + (line if at < width * 2 // 3 else "…" + line[at - width // 2 :]), DIM)
    return text.highlight_regex(any_of(words), style=f"bold {WARN}")
