"""ctxtop's own code inside an agent: Claude Code's mod, and Pi's extension."""

import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.install import entries
from ctxtop.core.agents.install.integration import Draft, HookTrial, InstalledPart, not_installed
from ctxtop.core.agents.settings.reading import read_bytes

_WHAT_THE_HOOK_DOES = (
    "In Claude Code and Pi, a line above the prompt will offer to compact when that pays. "
    "Large logs and outputs will reach the model as a short record, which it can search or ask for whole."
)
_AUTO_COMPACT_ON = (
    "Claude Code and Pi will compact unasked at good moments, and say so. "
    "/ctxtop pause stops that for a session, and `ctxtop install --no-auto-compact` for all."
)
_AUTO_COMPACT_OFF = "Nothing will be compacted unasked."
_CHECKSUM = "// Checksum, by which ctxtop backs this file up only if you have edited it: "


class Script(NamedTuple):
    """Its settings are constants in its text, so that they go when it does."""

    name: str
    agent_folder: Path
    path: Path
    template: Path
    """Its first sentence marks an installed copy as ctxtop's."""
    hook_arguments: tuple[str, ...]
    constants: dict[str, object]
    """The values of the template's own placeholders."""
    other_files: dict[Path, str]

    def install(self, draft: Draft) -> None:
        auto_compact = self._auto_compacts() if draft.auto_compact is None else draft.auto_compact
        files = self._files(auto_compact=auto_compact)
        differing = [path for path, text in files.items() if read_bytes(path) not in (None, text.encode())]
        if differing and not self._is_installed():
            draft.note(f"{differing[0]} is not ctxtop's, and it stays.")
            return
        for path, text in files.items():
            self._draft_file(draft, path, text)
        if not self._is_installed():
            draft.note(_WHAT_THE_HOOK_DOES)
        if auto_compact != self._auto_compacts():
            draft.note(_AUTO_COMPACT_ON if auto_compact else _AUTO_COMPACT_OFF)

    def uninstall(self, draft: Draft) -> None:
        if self._is_installed() or not self.path.exists():  # Its backups may have outlasted it.
            self._draft_file(draft, self.path, None)
        for path, text in self.other_files.items():
            if self._is_installed() or read_bytes(path) in (None, text.encode()):
                self._draft_file(draft, path, None)

    def state(self) -> InstalledPart:
        if not self._is_installed():
            return not_installed(self.name)
        files = self._files(auto_compact=self._auto_compacts())
        if any(read_bytes(path) != text.encode() for path, text in files.items()):
            detail = f"{self.path} is another installation's or version's"
            return InstalledPart(self.name, "warning", detail, entries.RUN_INSTALL)
        command = tuple(entries.own_command(*self.hook_arguments))
        return InstalledPart(self.name, "ok", command=command, trial=self._trial)

    def _trial(self, folder: Path, log: Path) -> HookTrial:
        event = {"kind": "at_prompt", "session_id": "trial", "event": "command", "command": "help"}
        setting = "on" if self._auto_compacts() else "off"
        return HookTrial(event, "/ctxtop", f"answered /ctxtop; compacting unasked is {setting}")

    def _files(self, *, auto_compact: bool) -> dict[Path, str]:
        values = {
            "HOOK_COMMAND": entries.own_command(*self.hook_arguments),
            "AUTO_COMPACT_SETTING": auto_compact,
            **self.constants,
        }
        template = self.template.read_text("utf-8")
        code = re.sub("|".join(values), lambda placeholder: json.dumps(values[placeholder[0]]), template)
        return {self.path: _with_checksum(code), **self.other_files}

    def _draft_file(self, draft: Draft, path: Path, text: str | None) -> None:
        present = _text_of(path)
        unedited = self.other_files.get(path) or _with_checksum(present.rpartition(_CHECKSUM)[0])
        draft.own_file(path, text, under=self.agent_folder, back_up=present != unedited)

    def _is_installed(self) -> bool:
        first_sentence = self.template.read_text("utf-8").partition(". ")[0]
        return _text_of(self.path).startswith(first_sentence)

    def _auto_compacts(self) -> bool:
        return "const AUTO_COMPACT = true;" in _text_of(self.path)


def _text_of(path: Path) -> str:
    return (read_bytes(path) or b"").decode(errors="replace")


def _with_checksum(code: str) -> str:
    return f"{code}{_CHECKSUM}{zlib.crc32(code.encode()):08x}\n"
