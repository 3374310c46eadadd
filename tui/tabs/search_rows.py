"""The rows of the Search tab, and what the viewer shows for each."""

from collections.abc import Container, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path

from textual.content import Content

from ctxtop.core.api.engines import StorePreview
from ctxtop.core.api.hits import Located
from ctxtop.core.api.search import Hit, cautions, highlights
from ctxtop.core.api.store import get
from ctxtop.core.base.text import folder_name, one_line, short_count
from ctxtop.core.views.history import fate_words, speaker, when, whereabouts
from ctxtop.core.views.labels import fit_label
from ctxtop.tui.colours import ACCENT, BAD, DIM, GOOD, WARN, spread
from ctxtop.tui.viewable import SHOWN_CHARACTERS, Viewable, any_of
from ctxtop.tui.widgets.rows import Row, note
from ctxtop.tui.workspace import MarkedSource

_LINES_AROUND = 100
_BYTES_AROUND = 3000


def hit_rows(
    hits: Sequence[Located], query: str, marked: Container[Hashable], *, in_history: bool
) -> Iterator[Row]:
    for located in hits:
        is_marked, occasion = mark_of(located) in marked, located.occasion
        if in_history and occasion:
            name = Content.assemble(
                ("✔ " if is_marked else "", GOOD),
                (f"{folder_name(occasion.folder)} ", ACCENT),
                (one_line(occasion.title or occasion.session), "bold"),
            )
            yield Row(
                partial(spread, name, Content.styled(when(occasion), DIM)), located.hit.address, located
            )
            fate = fate_words(occasion), GOOD if occasion.fate == "seen" else WARN
            yield Row(Content.assemble((f"  call {occasion.call} · {speaker(occasion)} · ", DIM), fate))
        else:
            yield Row(partial(_draw_hit, located, is_marked), located.hit.address, located)
        yield Row(partial(_draw_slice, located.hit, query))
        if warnings := cautions(located.hit):
            yield note("  ! " + one_line("; ".join(warnings)), WARN)


def mark_of(located: Located) -> MarkedSource:
    return MarkedSource(located.hit.source, located.hit)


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


def viewable_hit(project: Path, located: Located, query: str) -> Viewable:
    """The hit among its neighbours."""
    hit, first = located.hit, None
    if hit.line and not hit.address.removeprefix(hit.source).startswith(":b") and not located.occasion:
        first = max(1, hit.line - _LINES_AROUND)
        around = f"{first}-{hit.line + _LINES_AROUND}"
    else:
        around = f"b{max(0, (hit.start or 0) - _BYTES_AROUND)}-{(hit.end or 0) + _BYTES_AROUND}"
    if located.occasion:
        title, address = f"{hit.source} · {fate_words(located.occasion)}", hit.address.rpartition(":")[0]
    else:
        title, address = f"{hit.address} · sha256 {(hit.sha256 or '')[:12]}", f"{hit.source}:{around}"
    words = highlights(query, hit.text)
    lexer = "" if located.occasion else hit.source
    return Viewable(
        title, partial(stored_text, project, address), lexer, words, first, matching_line(hit, words)
    )


def viewable_source(project: Path, label: str) -> Viewable:
    return Viewable(label, partial(stored_text, project, label), label, first_line=1)


def stored_text(project: Path, address: str) -> str:
    """Looking at a source in the app is not a retrieval by the agent, so it is not logged."""
    return get(address, project, log=False, typed=False).text(SHOWN_CHARACTERS)


def _draw_hit(located: Located, is_marked: bool, width: int) -> Content:
    hit = located.hit
    colour = GOOD if located.in_window else WARN if located.stay else DIM
    sign = "✔" if is_marked else "●" if located.in_window else "○"
    facts = Content.assemble(
        (whereabouts(located), colour), (f" {'~' + short_count(located.tokens):>5} tok", DIM)
    )
    label = one_line(hit.source if located.in_transcript else hit.address, 300)
    name = Content.assemble((f"{sign} ", colour), (fit_label(label, width - facts.cell_length - 3), "bold"))
    return spread(name, facts, width)


def _draw_slice(hit: Hit, query: str, width: int) -> Content:
    words = highlights(query, hit.text)
    line = one_line(matching_line(hit, words), 2000)
    # The last word to appear is the one that a narrow pane would cut off.
    at = max((line.lower().find(word) for word in words), default=0)
    text = Content.styled("  " + (line if at < width * 2 // 3 else "…" + line[at - width // 2 :]), DIM)
    return text.highlight_regex(any_of(words), style=f"bold {WARN}")
