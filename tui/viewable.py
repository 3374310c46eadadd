"""What the viewer shows, and laying it out. Layout runs in a worker, since highlighting is slow."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text
from textual.message import Message

from ctxtop.core.api.session import Session
from ctxtop.core.base.text import byte_size, visible
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.views.labels import fit_label
from ctxtop.core.views.report import block_label
from ctxtop.tui.colours import Colours

_HIGHLIGHTED_CHARACTERS = 16_000
SHOWN_CHARACTERS = 400_000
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
    footnote: Callable[[], str] | None = None
    """It may be slow, so it runs only once the reader has paused here."""


@dataclass
class ShowInViewer(Message):
    viewable: Viewable | None
    full_size: bool = False
    passive: bool = False
    """Nobody asked for it, so it gives way to what the other pane is showing."""


def plain(title: str, text: str) -> Viewable:
    return Viewable(title, lambda: text)


def viewable_block(session: Session, block: Block, tokens: int = 0) -> Viewable:
    reader, model = session.reader, session.model
    basis = session.ledger.basis(block, model)
    title = fit_label(block_label(session, block), 70)
    if tokens:
        title += f" · {basis.mark}{tokens:,} tokens, {basis}"
    if not block.size:
        return plain(title, f"{MEANINGS[block.category]}\n\nThe transcript holds no text for this block.")
    lexer = _LEXERS.get(block.category) or (block.tool.file if block.tool and block.tool.reads else "")

    def load() -> str:
        text = reader.text(block)
        return _indented(text) if lexer == "json" else text

    def footnote() -> str:
        count = count_tokens(reader.text(block), model)
        counted = f" · its text alone counts {count.tokens:,}" if count.basis is Basis.COUNTED else ""
        return f"{byte_size(block.size)} at byte {block.address.offset if block.address else 0:,}{counted}"

    return Viewable(title, load, lexer, footnote=footnote)


def _indented(text: str) -> str:
    try:
        return msgspec.json.format(text)
    except (ValueError, RecursionError):
        return text


def lay_out(viewable: Viewable, raw: str, width: int, colours: Colours) -> tuple[list[Text | str], int]:
    """The rows to draw, and the row of the first word that was searched for."""
    words = re.compile("|".join(map(re.escape, viewable.find)), re.IGNORECASE) if viewable.find else None
    target = (
        re.compile(re.escape(viewable.focus)) if viewable.focus.strip() and viewable.focus in raw else words
    )
    first = target.search(raw) if target else None
    start = (
        max(0, first.start() - _HIGHLIGHTED_CHARACTERS // 2)
        if first and first.end() > SHOWN_CHARACTERS
        else 0
    )
    text = visible(raw[start : start + SHOWN_CHARACTERS]).expandtabs(4).removesuffix("\n")
    lines = text.split("\n")
    styled = _highlighted(
        text[
            : text.rfind("\n", 0, _HIGHLIGHTED_CHARACTERS) + 1
            if len(text) > _HIGHLIGHTED_CHARACTERS
            else None
        ],
        viewable.lexer,
        colours,
    )
    number = viewable.first_line
    gutter = 0 if number is None else len(str(number + len(lines))) + 2
    room, console = max(8, width - gutter), Console()
    rows: list[Text | str] = [Text(f"… {start:,} characters before this", colours.dim)] if start else []
    before = raw[start : first.start()] if first else ""
    found_at, found_line, found_column = 0, before.count("\n"), len(before.rpartition("\n")[2])
    for index, line in enumerate(lines):
        hit = words and words.search(line)
        pieces: Sequence[Text | str]
        if index < len(styled):
            whole = styled[index]
            if words and hit:
                whole.highlight_regex(words, f"bold reverse {colours.warn}")
            pieces = list(whole.wrap(console, room)) if whole.cell_len > room else [whole]
        else:
            pieces = chop_cells(line, room) or [""]
            if words and hit:
                pieces = [_marked(piece, words, colours) for piece in pieces]
        if index == found_line:
            found_at = len(rows) + min(found_column // room, len(pieces) - 1)
        piece: Text | str
        for place, piece in enumerate(pieces):
            label = "" if number is None or place else str(number + index)
            rows.append(Text.assemble((f"{label:>{gutter - 2}}  ", colours.dim), piece) if gutter else piece)
    if (rest := len(raw) - start - SHOWN_CHARACTERS) > 0:
        rows.append(Text(f"… {rest:,} more characters. Export has them all.", colours.dim))
    return rows, found_at


def _marked(piece: Text | str, words: re.Pattern[str], colours: Colours) -> Text:
    text = Text(str(piece))
    text.highlight_regex(words, f"bold reverse {colours.warn}")
    return text


def _highlighted(text: str, lexer: str, colours: Colours) -> list[Text]:
    lexer = lexer or ("diff" if text.startswith(("diff --git", "--- ")) else "")
    result = Text(text)
    if lexer and text:
        from rich.syntax import Syntax

        name = lexer if lexer in (*_LEXERS.values(), "diff") else Syntax.guess_lexer(lexer)
        spans = Syntax(text, name, theme="ansi_dark" if colours.dark else "ansi_light").highlight(text).spans
        # Lexers flag what they do not expect, such as the line numbers in a tool's output.
        for start, end, style in spans:
            if not getattr(style, "underline", False):
                result.stylize(style, start, end)
    return list(result.split("\n")) if text else []
