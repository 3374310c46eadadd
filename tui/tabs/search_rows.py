"""The rows of the Search tab, and what the viewer shows for each."""

from collections.abc import Container, Hashable, Iterator
from functools import partial

from rich.text import Text

from ctxtop.core.analysis.why.previews import StorePreview
from ctxtop.core.base.text import one_line, short_count
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.search import Located
from ctxtop.tui.colours import Colours, spread
from ctxtop.tui.viewable import SHOWN_CHARACTERS, Viewable
from ctxtop.tui.widgets.rows import Row, note

_LINES_AROUND = 100
_BYTES_AROUND = 3000


def hit_rows(hits: list[Located], words: list[str], marked: Container[Hashable]) -> Iterator[Row]:
    for located in hits:
        yield Row(partial(_draw_hit, located, marked), located.hit.address, located)
        yield Row(partial(_draw_slice, located.hit, words))
        if warnings := cautions(located.hit):
            yield note("  ! " + one_line("; ".join(warnings)), "warn")


def preview_rows(previews: list[StorePreview], words: list[str]) -> Iterator[Row]:
    for preview in previews:
        yield note()
        yield note(one_line(preview.store), "bold")
        if preview.problem:
            yield note(one_line(preview.problem, 300), "bad")
        for finding in preview.findings:
            mark, tone = ("✓", "good") if finding.has_word else ("✗", "bad")
            title = f"{preview.store}: {finding.summary}"
            viewable = Viewable(title, partial(str, finding.reply.text), find=words)
            yield Row(
                note(one_line(f"{mark} {finding.summary}"), tone).draw,
                (preview.store, finding.reply.route),
                viewable,
            )


def matching_line(hit: Hit, words: list[str]) -> str:
    return max(
        hit.text.split("\n"), key=lambda line: sum(word.casefold() in line.casefold() for word in words)
    )


def viewable_hit(store: Store, hit: Hit, words: list[str]) -> Viewable:
    """The hit among its neighbours."""
    first = None
    if hit.line and not hit.address.removeprefix(hit.source).startswith(":b"):
        first = max(1, hit.line - _LINES_AROUND)
        around = f"{first}-{hit.line + _LINES_AROUND}"
    else:
        around = f"b{max(0, (hit.start or 0) - _BYTES_AROUND)}-{(hit.end or 0) + _BYTES_AROUND}"
    title = f"{hit.address} · sha256 {(hit.sha256 or '')[:12]}"
    load = partial(stored_text, store, f"{hit.source}:{around}")
    return Viewable(title, load, hit.source, words, first, focus=matching_line(hit, words))


def stored_text(store: Store, address: str) -> str:
    """Looking at a source in the app is not a retrieval by the agent, so it is not logged."""
    text = ""
    for piece in store.stream_text(address, log=False):
        text += piece
        if len(text) > SHOWN_CHARACTERS:
            break
    return text


def _draw_hit(located: Located, marked: Container[Hashable], width: int, colours: Colours) -> Text:
    hit = located.hit
    tone = colours.good if located.in_window else colours.warn if located.stay else colours.dim
    sign = "✔" if hit.address in marked else "●" if located.in_window else "○"
    name = Text.assemble(
        (f"{sign} ", tone), (one_line(hit.source if located.in_transcript else hit.address), "bold")
    )
    return spread(
        name,
        Text.assemble(
            (located.whereabouts, tone), (f" {'~' + short_count(located.tokens):>5} tok", colours.dim)
        ),
        width,
    )


def _draw_slice(hit: Hit, words: list[str], width: int, colours: Colours) -> Text:
    line = one_line(matching_line(hit, words), 2000)
    # The last word to appear is the one that a narrow pane would cut off.
    at = max((line.lower().find(word.lower()) for word in words), default=0)
    text = Text("  " + (line if at < width * 2 // 3 else "…" + line[at - width // 2 :]), colours.dim)
    text.highlight_words(words, f"bold {colours.warn}", case_sensitive=False)
    return text
