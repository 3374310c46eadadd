"""The two themes, and the colours that mean the same thing on every screen."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.text import Text
from textual.theme import Theme

from ctxtop.core.model.records import Category

_CATEGORY_COLOURS = {  # On dark, on light.
    Category.SYSTEM: ("#9ea7b3", "#57606a"),
    Category.TOOL_DEFINITIONS: ("#b083f0", "#8250df"),
    Category.UNRECORDED_PREFIX: ("#636e7b", "#9aa4af"),
    Category.INSTRUCTIONS: ("#e275ad", "#bf3989"),
    Category.SUMMARY: ("#eac55f", "#b08800"),
    Category.USER: ("#57ab5a", "#1a7f37"),
    Category.ASSISTANT: ("#39c5cf", "#1b7c83"),
    Category.THINKING: ("#b4f1b4", "#6fc28a"),
    Category.TOOL_CALLS: ("#f69d50", "#d9731a"),
    Category.TOOL_RESULTS: ("#539bf5", "#2f7de1"),
    Category.IMAGES: ("#c6d94f", "#7d8f00"),
    Category.UNEXPLAINED: ("#f47067", "#cf222e"),
}
_EIGHTHS = " ▏▎▍▌▋▊▉"


@dataclass(frozen=True)
class Colours:
    dark: bool
    dim: str
    faint: str
    accent: str
    good: str
    warn: str
    bad: str

    def of(self, category: Category) -> str:
        return _CATEGORY_COLOURS[category][not self.dark]


DARK = Colours(True, "#909dab", "#373e47", "#6cb6ff", "#6bc46d", "#daaa3f", "#f47067")
LIGHT = Colours(False, "#59636e", "#d1d9e0", "#0969da", "#1a7f37", "#9a6700", "#cf222e")


def _theme(name: str, colours: Colours, foreground: str, background: str, surface: str, cursor: str) -> Theme:
    return Theme(
        name,
        primary=colours.accent,
        secondary=colours.dim,
        accent=colours.accent,
        success=colours.good,
        warning=colours.warn,
        error=colours.bad,
        foreground=foreground,
        background=background,
        surface=surface,
        panel=colours.faint,
        dark=colours.dark,
        variables={"block-cursor-background": cursor, "block-cursor-foreground": foreground},
    )


DARK_THEME = _theme("ctxtop-dark", DARK, "#d1d7e0", "#151b23", "#212830", "#27436b")
LIGHT_THEME = _theme("ctxtop-light", LIGHT, "#1f2328", "#ffffff", "#f0f3f6", "#c8e1ff")


def verdict_style(urgency: int, colours: Colours) -> str:
    return (colours.good, f"bold {colours.warn}", f"bold {colours.bad}")[urgency]


def state_mark(state: str, words: str, colours: Colours) -> Text:
    """What an agent is doing, in a shape and a colour of its own."""
    mark, colour = {"working": ("●", colours.good), "waiting": ("◆", colours.accent)}.get(
        state, ("○", colours.dim)
    )
    return Text.assemble((f"{mark} {words}", colour))


def bar(share: float, width: int, colour: str) -> Text:
    """A bar in a field `width` cells wide. Anything above nothing shows."""
    eighths = max(share > 0, round(min(share, 1) * width * 8))
    return Text(("█" * (eighths // 8) + _EIGHTHS[eighths % 8].strip()).ljust(width), colour)


def stacked_bar(composition: Mapping[Category, int], whole: int, width: int, colours: Colours) -> Text:
    """A `bar` for the sum against `whole`, its cells shared among the categories."""
    line = bar(sum(composition.values()) / max(1, whole), width, "")
    cells = dict.fromkeys(composition, 0)
    for _ in line.plain.rstrip():  # Each cell goes to the category that is then shown least for its size.
        cells[max(cells, key=lambda category: composition[category] / (2 * cells[category] + 1))] += 1
    start = 0
    for category, count in cells.items():
        line.stylize(colours.of(category), start, start := start + count)
    return line


def gauge(
    composition: Mapping[Category, int], window: int, trigger: int | None, width: int, colours: Colours
) -> Text:
    """The prompt against the window, with `│` where the agent will compact."""
    per_cell = max(window, sum(composition.values()), 1) / width
    line, total = Text(), 0
    for category, tokens in composition.items():
        total += tokens
        line.append("▇" * (round(total / per_cell) - len(line)), colours.of(category))
    mark = min(width - 1, int(trigger / per_cell)) if trigger else None
    for cell in range(len(line), width):
        line.append(*(("│", colours.warn) if cell == mark else ("░", colours.faint)))
    line.stylize(f"on {colours.faint}")
    return line


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with `right` against its right edge. `left` gives way when there is no room."""
    line = left.copy()
    line.truncate(max(0, width - right.cell_len - bool(right)), overflow="ellipsis", pad=True)
    return Text.assemble(line, " " if right else "", right)
