"""The dark and the light theme. Each has a variable for every category of the window and cause of a bill."""

from textual.theme import Theme

_CATEGORY_COLOURS = {  # On dark, on light.
    "system": ("#9ea7b3", "#57606a"),
    "tool_definitions": ("#b083f0", "#8250df"),
    "unrecorded_prefix": ("#636e7b", "#9aa4af"),
    "instructions": ("#e275ad", "#bf3989"),
    "summary": ("#eac55f", "#b08800"),
    "user": ("#57ab5a", "#1a7f37"),
    "assistant": ("#39c5cf", "#1b7c83"),
    "thinking": ("#b4f1b4", "#6fc28a"),
    "tool_calls": ("#f69d50", "#d9731a"),
    "tool_results": ("#539bf5", "#2f7de1"),
    "images": ("#c6d94f", "#7d8f00"),
    "unexplained": ("#f47067", "#cf222e"),
}
# A cause that is much the same as a category has its colour.
_COLOURS = _CATEGORY_COLOURS | {
    "prefix": _CATEGORY_COLOURS["tool_definitions"],
    "messages": _CATEGORY_COLOURS["user"],
    "files": _CATEGORY_COLOURS["tool_results"],
    "results": _CATEGORY_COLOURS["assistant"],
    "edits": _CATEGORY_COLOURS["tool_calls"],
    "subagents": _CATEGORY_COLOURS["system"],
    "polling": _CATEGORY_COLOURS["images"],
    "compaction": _CATEGORY_COLOURS["summary"],
    "cold_cache": _CATEGORY_COLOURS["unexplained"],
    "cache_miss": ("#ad4a45", "#82071e"),
    "other": _CATEGORY_COLOURS["unrecorded_prefix"],
}

DARK_THEME = Theme(
    "ctxtop-dark",
    primary="#6cb6ff",
    secondary="#909dab",
    success="#6bc46d",
    warning="#daaa3f",
    error="#f47067",
    foreground="#d1d7e0",
    background="#151b23",
    surface="#212830",
    panel="#373e47",
    variables={
        "block-cursor-background": "#27436b",
        "block-cursor-foreground": "#d1d7e0",
        **{name: dark for name, (dark, _) in _COLOURS.items()},
    },
)
LIGHT_THEME = Theme(
    "ctxtop-light",
    primary="#0969da",
    secondary="#59636e",
    success="#1a7f37",
    warning="#9a6700",
    error="#cf222e",
    foreground="#1f2328",
    background="#ffffff",
    surface="#f0f3f6",
    panel="#d1d9e0",
    dark=False,
    variables={
        "block-cursor-background": "#c8e1ff",
        "block-cursor-foreground": "#1f2328",
        **{name: light for name, (_, light) in _COLOURS.items()},
    },
)
