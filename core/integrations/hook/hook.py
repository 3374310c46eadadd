"""Claude Code's hook: one event in, one answer out.

It runs before every read, and most reads pass. So this module decides from the name and size of the
file, imports next to nothing, and leaves the rest to `keeping`.
"""

import json
import os

LARGE_BYTES = 20_000
LARGE_DOCUMENT_BYTES = 50_000
SEARCH_TOOL, GET_TOOL = "mcp__ctxtop__search", "mcp__ctxtop__get"

_PARTIAL_READ = ("offset", "limit", "pages", "allow_large")
# Claude Code edits only what it has read, and nothing says beforehand which file that will be.
_SOURCE = (
    " asm astro bash bat bazel bzl c cc cjs clj cljc cljs cmake coffee cpp cr cs cshtml css cts cu cuh cxx d"
    " dart ejs el elm erb erl ex exs f f90 fish fs gd gleam glsl go gradle graphql groovy h hbs hcl hh hlsl"
    " hpp hrl hs hxx ino j2 java jinja jl js jsx kt kts lean less lisp lua m mjs mk ml mli mm mts nim nix"
    " pas php pl pm prisma proto ps1 psm1 py pyi pyx r razor rb rkt rs s sass scala scm scss sh sol sql sv"
    " svelte swift tcl tcss tf ts tsx twig v vb vhd vim vue xaml zig zsh"
    " build dockerfile gemfile jenkinsfile justfile makefile rakefile "
)
_NOT_TEXT = " avif bmp gif heic ico ipynb jpeg jpg pdf png svg tif tiff webp "
# Written by hand, so likelier than a log to be wanted whole.
_DOCUMENTS = " adoc cfg conf htm html ini markdown md mdx org rst tex toml yaml yml "
_WIDE_TEXT = (b"\xff\xfe", b"\xfe\xff")
_INSTRUCTIONS = ("agents.md", "claude.md", "claude.local.md", "skill.md", "cmakelists.txt")


def answer(event_json: bytes) -> str:
    """The JSON to print. Nothing means that the agent goes on as if there were no hook."""
    event = json.loads(event_json)
    kind, tool = event.get("hook_event_name"), event.get("tool_name")
    if kind == "PreCompact":
        from ctxtop.core.integrations.hook.actions import keep_results

        keep_results(event["transcript_path"], event.get("cwd"))
    elif kind == "PreToolUse" and tool in (SEARCH_TOOL, GET_TOOL):
        # They stand in for a read that needed no approval. Deny and ask rules still come first.
        return _decision("allow", "ctxtop's index is only read.")
    elif kind == "PreToolUse" and tool == "Read":
        asked = event["tool_input"]
        path = os.path.join(event.get("cwd") or "", os.path.expanduser(asked["file_path"]))
        if all(asked.get(key) is None or asked[key] is False for key in _PARTIAL_READ) and _is_bulky(path):
            from ctxtop.core.integrations.hook.actions import keep_out

            if record := keep_out(path, event.get("cwd")):
                return _decision("deny", record)
    return ""


def _is_bulky(path: str) -> bool:
    name = os.path.basename(path).lower()
    kind = f" {name.rpartition('.')[2]} "
    if name in _INSTRUCTIONS or kind in _NOT_TEXT or (kind in _SOURCE and ".min." not in name):
        return False
    least = LARGE_DOCUMENT_BYTES if kind in _DOCUMENTS else LARGE_BYTES
    if not os.path.isfile(path) or os.path.getsize(path) < least:
        return False
    from ctxtop.core.base.credential_files import is_credential_file

    if is_credential_file(path):
        return False
    with open(path, "rb") as file:
        head = file.read(1024)
    return head.startswith(_WIDE_TEXT) or not (head.startswith(b"#!") or b"\0" in head)


def _decision(decision: str, reason: str) -> str:
    output = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}})
