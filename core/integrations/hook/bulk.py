"""Which results are worth keeping out of the window. The first test must import nothing."""

import os

from ctxtop.core.agents.hooks.events import ToolOutput

LARGE_CHARACTERS = 20_000
LARGE_DOCUMENT_CHARACTERS = 50_000

# An agent that reads code means to understand or edit all of it.
_SOURCE = (
    " asm astro bash bat bazel bzl c cc cjs clj cljc cljs cmake coffee cpp cr cs cshtml css cts cu cuh cxx d"
    " dart diff ejs el elm erb erl ex exs f f90 fish fs gd gleam glsl go gradle graphql groovy h hbs hcl hh"
    " hlsl hpp hrl hs hxx ino j2 java jinja jl js jsx kt kts lean less lisp lua m mjs mk ml mli mm mts nim"
    " nix pas patch php pl pm prisma proto ps1 psm1 py pyi pyx r razor rb rkt rs s sass scala scm scss sh"
    " sol sql sv svelte svg swift tcl tcss tf ts tsx twig v vb vhd vim vue xaml zig zsh"
    " build dockerfile gemfile jenkinsfile justfile makefile rakefile "
)
# Written by hand, so likelier than a log to be wanted whole.
_DOCUMENTS = " adoc cfg conf htm html ini markdown md mdx org rst tex toml yaml yml "
_INSTRUCTIONS = ("agents.md", "claude.md", "claude.local.md", "skill.md", "cmakelists.txt")

_DIFF = r"^(?:\x1b\[\d*m)?(?:diff --git |@@ -\d+(?:,\d+)? \+\d+|\d+(?:,\d+)?[acd]\d+(?:,\d+)?\n[<>] )"
# After a `grep` or `nl` prefix, if there is one: a line that opens with a keyword or ends as code does.
_CODE_LINE = (
    r"^(?:[^\s:]+[:-]\d+[:-]|\s*\d+[:\t-])?[ \t]*"
    r"(?:(?:def|class|import|from|return|if|elif|else|for|while|try|except|fn|func|function|pub|const|let"
    r"|var|export|public|private|static|package|use|impl|struct|#include)\b"
    r"|[\w.\[\]]+ :?= |.*(?:;|\) ?\{|=> ?\{|\):)[ \t\r]*$)"
)
_CODE_SHARE = 0.3
_SAMPLE_CHARACTERS = 30_000
_LONGEST_CODE_LINE = 400


def is_bulky(output: ToolOutput) -> bool:
    """Whether a result is large, and is not source code, a diff or instructions."""
    size = len(output.text)
    if size < LARGE_CHARACTERS or (output.file and _is_wanted_whole(output.file, size)):
        return False
    return not (output.text.startswith("#!") or _holds_code(output))


def _is_wanted_whole(path: str, size: int) -> bool:
    name = os.path.basename(path).lower()
    kind = f" {name.rpartition('.')[2]} "
    is_source = kind in _SOURCE and ".min." not in name
    return is_source or name in _INSTRUCTIONS or (kind in _DOCUMENTS and size < LARGE_DOCUMENT_CHARACTERS)


def _holds_code(output: ToolOutput) -> bool:
    import re

    from ctxtop.core.model.shell import parse_command

    if output.command:
        files = [read.path for read in parse_command(output.command).reads]
    else:
        files = [word for word in output.arguments.split() if "." in word and "://" not in word]
    if any(_is_wanted_whole(file, len(output.text)) for file in files):
        return True
    if re.search(_DIFF, output.text, re.MULTILINE):
        return True
    sample = output.text[:_SAMPLE_CHARACTERS].replace("\\n", "\n")  # MCP tools wrap files in JSON.
    lines = [line for line in sample.splitlines() if line.strip()]
    code = [line for line in lines if len(line) < _LONGEST_CODE_LINE and re.match(_CODE_LINE, line)]
    return len(code) > _CODE_SHARE * len(lines)
