from pathlib import Path

from ctxtop.core.search.context_mode.store import ContextModeStore


class ContextMode(ContextModeStore):
    def __init__(self, path: Path, agent: str = "") -> None:
        super().__init__(path)
