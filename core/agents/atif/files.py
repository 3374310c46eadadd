"""The documents that make up a trajectory, and a description of one."""

import os
from pathlib import Path, PureWindowsPath

from ctxtop.core.agents.atif.schema import RECORD, AtifRecord
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.document import DocumentFollower, JsonDocument, Records, read_document
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.model.listing import Listing, Location

STEPS, EMBEDDED = "steps", "subagent_trajectories"
_HEAD_STEPS = 5


class TrajectoryFollower(DocumentFollower):
    """Follows a file's own trajectory, or the embedded one with an id."""

    def __init__(self, path: Path, trajectory_id: str = "") -> None:
        super().__init__(path, STEPS)
        self._trajectory_id = trajectory_id
        self.is_embedded = False
        self.embedded: dict[str, str] = {}
        """The name of each embedded trajectory's agent, by the trajectory's id."""

    def _contents(self, document: JsonDocument) -> tuple[bytes, Records]:
        if found := self._trajectory_id and _embedded(document, self._trajectory_id):
            document, self.is_embedded = found, True
        headers = (header_of(each) for each in _children(document))
        self.embedded = {each.trajectory_id: each.agent.name for each in headers if each.trajectory_id}
        return document.header(STEPS, EMBEDDED), document.records(STEPS)


def header_of(document: JsonDocument) -> AtifRecord:
    return next(decode_lines([document.header(STEPS, EMBEDDED)], RECORD), AtifRecord())


def file_beside(path: Path, reference: str | None) -> Path | None:
    """The file that a trajectory refers to, if it is in the trajectory's folder or below.

    A run records paths as they were in its container, so the name alone is tried too.
    """
    if not reference or "\0" in reference:
        return None
    folder = path.parent.resolve()
    candidates = ((folder / name).resolve() for name in (reference, PureWindowsPath(reference).name))
    return next((each for each in candidates if each.is_relative_to(folder) and os.path.isfile(each)), None)


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    document = read_document(path)
    if location.thread:
        document = _embedded(document, location.thread) or document
    header, steps = header_of(document), document.items(STEPS)
    # Harbor names the files of a run's later parts and sub-agents `trajectory.SOMETHING.json`.
    is_side_file = path.stem.startswith("trajectory.") and path.with_name("trajectory.json").is_file()
    listing = Listing(
        location.thread or header.session_id or path.stem,
        agent,
        location,
        modified=path.stat().st_mtime,
        cwd=header.agent.cwd,
        model=header.agent.model_name or "",
        is_subagent=bool(location.thread) or is_side_file,
    )
    first = decode_lines(steps[:_HEAD_STEPS], RECORD)
    listing.title = next((text_of(step.message)[:200] for step in first if step.source == "user"), "")
    last = decode_lines(reversed(steps), RECORD)
    listing.prompt_tokens = next(
        (step.metrics.neutral().prompt for step in last if step.metrics and not step.sidechain), 0
    )
    return listing


def _children(document: JsonDocument) -> list[JsonDocument]:
    return [JsonDocument(bytes(raw)) for raw in document.items(EMBEDDED)]


def _embedded(document: JsonDocument, trajectory_id: str) -> JsonDocument | None:
    waiting = _children(document)
    while waiting:
        child = waiting.pop(0)
        if child.text("trajectory_id") == trajectory_id:
            return child
        waiting += _children(child)
    return None
