"""What the viewer shows, and laying it out. Layout runs in a worker, since highlighting is slow."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from textual.content import Content

from ctxtop.core.api.session import Session
from ctxtop.core.base.text import byte_size, visible
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import Count, count_tokens
from ctxtop.core.views.layout import fit_label
from ctxtop.core.views.report import block_label
from ctxtop.tui.colours import DIM, WARN

_HIGHLIGHTED_CHARACTERS = 16_000
SHOWN_CHARACTERS = 400_000
# Plain text keeps the theme's colour. Lexers flag what they do not expect, such as a tool's line numbers.
_UNWANTED_STYLES = ("$text", "$text-error on $error-muted")
_WHITESPACE = {r"\n": "\n", r"\t": "\t"}
_LEXERS = {
    Category.TOOL_CALLS: "json",
    Category.TOOL_DEFINITIONS: "json",
    Category.ASSISTANT: "markdown",
    Category.SUMMARY: "markdown",
    Category.SYSTEM: "markdown",
    Category.INSTRUCTIONS: "markdown",
}
MEANINGS = {
    Category.SYSTEM: "The system prompt, as the agent recorded it.",
    Category.TOOL_DEFINITIONS: "Tool names, descriptions and schemas. Sent on every call, used or not.",
    Category.UNRECORDED_PREFIX: "The system prompt and tool definitions that this version of the agent sends "
    "but does not record: the first call's prompt, less all that the transcript shows.",
    Category.INSTRUCTIONS: "Project memory, skills and reminders that the agent put in.",
    Category.SUMMARY: "What a compaction wrote in place of the earlier conversation.",
    Category.USER: "What you typed.",
    Category.ASSISTANT: "What the model wrote to you.",
    Category.THINKING: "The model's reasoning. It is often hidden, so it is sized from output tokens.",
    Category.TOOL_CALLS: "The arguments of the model's tool calls, such as the text of an edit.",
    Category.TOOL_RESULTS: "What tools sent back: file contents, command output, search results.",
    Category.IMAGES: "Images, sized from their pixels.",
    Category.UNEXPLAINED: "The provider counted these tokens, but the transcript has no text for them. "
    "Usual causes are reminders that the agent does not record, and tools that load in mid-session.",
}


@dataclass(frozen=True)
class Viewable:
    title: str
    load: Callable[[], str]
    """Runs in a worker. The text need not be safe to show."""
    lexer: str = ""
    """A Pygments name, or the name of a file."""
    find: Sequence[str] = ()
    first_line: int | None = None
    """Lines are numbered from this, if it is given."""
    focus: str = ""
    """The text to open at. By default, the first of the words in `find`."""
    footnote: str = ""
    count: Callable[[], Count] | None = None
    """Counts the text. It loads a tokenizer, so it runs only once the person has opened the text."""


def plain(title: str, text: str) -> Viewable:
    return Viewable(title, lambda: text)


def viewable_block(session: Session, block: Block, tokens: int = 0) -> Viewable:
    reader = session.reader
    model = session.model
    basis = session.ledger.basis(block, model)
    title = fit_label(block_label(session, block), 44)
    if tokens:
        title += f" · {basis.mark}{tokens:,} tokens, {basis}"
    if not block.size:
        return plain(title, f"{MEANINGS[block.category]}\n\nThe transcript holds no text for this block.")
    lexer = _LEXERS.get(block.category) or (block.tool.file if block.tool and block.tool.reads else "")

    def load() -> str:
        text = reader.text(block)
        return _readable_json(text) if lexer == "json" else text

    def count() -> Count:
        return count_tokens(reader.text(block), model)

    footnote = f"{byte_size(block.size)} at byte {block.address.offset if block.address else 0:,}"
    return Viewable(title, load, lexer, footnote=footnote, count=count)


def _readable_json(text: str) -> str:
    """Indented, with the line breaks of its strings shown, since they hold scripts and files."""
    try:
        indented = msgspec.json.format(text)
    except (ValueError, RecursionError):
        return text
    return re.sub(r"\\.", lambda escape: _WHITESPACE.get(escape[0], escape[0]), indented)


def lay_out(viewable: Viewable, width: int) -> tuple[list[Content], int]:
    """The rows to draw, and the row of the first word that was searched for."""
    raw = viewable.load()
    words = any_of(viewable.find)
    has_focus = viewable.focus.strip() and viewable.focus in raw
    first = re.search(re.escape(viewable.focus) if has_focus else words, raw)
    start = 0
    if first and first.end() > SHOWN_CHARACTERS:
        start = max(0, first.start() - _HIGHLIGHTED_CHARACTERS // 2)
    before = raw[start : first.start()] if first else ""
    found_line = before.count("\n")
    found_column = len(before.rpartition("\n")[2])

    text = visible(raw[start : start + SHOWN_CHARACTERS]).expandtabs(4).removesuffix("\n")
    lines = text.split("\n")
    styled = _highlighted_start(text, viewable.lexer)
    number = viewable.first_line
    gutter = 0 if number is None else len(str(number + len(lines))) + 2
    room = max(8, width - gutter)
    rows = [Content.styled(f"… {start:,} characters before this", DIM)] if start else []
    found_at = 0
    for index, plain_line in enumerate(lines):
        line = styled[index] if index < len(styled) else Content(plain_line)
        if viewable.find:
            line = line.highlight_regex(words, style=f"bold reverse {WARN}")
        # Breaking at spaces is too slow for all of a long text.
        pieces = line.wrap(room) if index < len(styled) else line.fold(room)
        if index == found_line:
            found_at = len(rows) + min(found_column // room, len(pieces) - 1)
        if number is not None:
            labels = [f"{number + index}  ", *[""] * (len(pieces) - 1)]
            pieces = [
                Content.assemble((label.rjust(gutter), DIM), piece)
                for label, piece in zip(labels, pieces, strict=True)
            ]
        rows += pieces
    if (rest := len(raw) - start - SHOWN_CHARACTERS) > 0:
        rows.append(Content.styled(f"… {rest:,} more characters. Export has them all.", DIM))
    return rows, found_at


def any_of(words: Sequence[str]) -> str:
    """A pattern for those words in any case."""
    return "(?i)" + "|".join(map(re.escape, words))


def _highlighted_start(text: str, lexer: str) -> list[Content]:
    """The first lines, as many as can be highlighted in a moment."""
    if len(text) > _HIGHLIGHTED_CHARACTERS:
        text = text[:_HIGHLIGHTED_CHARACTERS].rpartition("\n")[0]
    lexer = lexer or ("diff" if text.startswith(("diff --git", "--- ")) else "")
    spans = []
    if lexer and text:
        from rich.syntax import Syntax  # The chart does not wait for Pygments.
        from textual.highlight import highlight

        language = lexer if lexer in (*_LEXERS.values(), "diff") else Syntax.guess_lexer(lexer)
        found = highlight(text, language=language).spans
        spans = [span for span in found if span.style not in _UNWANTED_STYLES]
    return Content(text, spans).split(allow_blank=True) if text else []
