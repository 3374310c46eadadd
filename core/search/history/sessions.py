"""The transcripts that a history search covers, and a look at their raw bytes."""

import math
import os
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.agent import Agent, SideFile
from ctxtop.core.agents.discovery import StoreProblem, list_sessions, listing_of, locations_of
from ctxtop.core.agents.registry import agent_named, agents
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.model.listing import Location
from ctxtop.core.search.history.filters import Filters
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.outputs import KeptText
from ctxtop.core.search.transcripts.prefilter import Prefilter


class Transcript(NamedTuple):
    modified: float
    agent: Agent
    location: Location
    parent: str = ""  # For a sub-agent, its session's id, where the path tells it.


class Archive:
    """Every transcript of a project, or of all projects, newest first, with sub-agents'."""

    def __init__(self, project: Path | None) -> None:
        self.problems: list[StoreProblem] = []
        self._outputs: list[tuple[Agent, SideFile]] = []
        self._ids: set[str] | None = None  # The project's sessions. None stands for all.
        if project is None:
            found = [
                _dated(agent, location)
                for agent in agents()
                for location in locations_of(agent, self.problems)
            ]
        else:
            listings = list_sessions(project, subagents=True, problems=self.problems)
            self._ids = {listing.id for listing in listings}
            found = [
                Transcript(listing.modified, agent_named(listing.agent), listing.location)
                for listing in listings
            ]
        by_location = {transcript.location: transcript for transcript in found}
        for agent in dict.fromkeys(transcript.agent for transcript in found):
            try:
                for file in agent.side_files():
                    self._add_side_file(agent, file, by_location)
            except CtxtopError as error:
                self.problems.append(StoreProblem(agent.name, str(error)))
        self.transcripts = sorted(by_location.values(), key=lambda found: found.modified, reverse=True)

    def _add_side_file(self, agent: Agent, file: SideFile, transcripts: dict[Location, Transcript]) -> None:
        """Notes a saved output or a sub-agent's transcript, if its session is in scope."""
        if file.is_output:
            if self._ids is None or not file.session or file.session in self._ids:
                self._outputs.append((agent, file))
            return
        location = Location(Path(file.path))
        parent = file.session
        if self._ids is not None and not parent:
            listing = listing_of(agent, location)
            parent = listing.parent_id if listing else ""
        if self._ids is None or parent in self._ids:
            transcripts[location] = _dated(agent, location)._replace(parent=parent)

    def outputs_with(
        self, filters: Filters, prefilter: Prefilter, least: int
    ) -> list[tuple[Agent, SideFile]]:
        """Returns the saved outputs that may hold enough of the keywords."""
        return [
            (agent, file)
            for agent, file in self._outputs
            if not filters.rule_out(file.path, least) and prefilter.in_output(file.path, least)
        ]

    def kept_with(self, query: Query, least: int, job: Job) -> list[KeptText]:
        """Returns the results that the hook still keeps, and that have enough of the keywords."""
        if not any((data_home() / "sessions").glob("*/*")):
            return []  # Without the hook, a search does not wait for the store's imports.
        from ctxtop.core.search.store.sessions import every_session_store
        from ctxtop.core.search.transcripts.kept import kept_in

        found = []
        for store in every_session_store():
            if self._ids is None or (store.session or "").partition("/")[0] in self._ids:
                try:
                    found += kept_in(store, query, least, job)
                except CtxtopError as error:
                    job.check()
                    self.problems.append(StoreProblem("ctxtop", str(error)))
        return found


def subagents_inside(transcript: Transcript) -> list[Transcript]:
    """Returns the sub-agents whose records are in their session's own file."""
    location = transcript.location
    inner = () if location.thread else transcript.agent.subagent_locations(location, 0)
    return [transcript._replace(location=thread) for thread in inner if thread.path == location.path]


def may_match(transcript: Transcript, filters: Filters, prefilter: Prefilter, least: int) -> bool:
    """Whether a transcript's raw bytes have enough of the keywords. Raises OSError."""
    records = transcript.agent.raw_records(transcript.location)
    if records is not None:
        return prefilter.in_pieces(records, least)
    path = str(transcript.location.path)
    return not filters.rule_out(path, least) and prefilter.in_file(path, least)


def _dated(agent: Agent, location: Location) -> Transcript:
    if location.thread:  # A database has one time for all of its sessions.
        listing = listing_of(agent, location)
        return Transcript(listing.modified if listing else 0, agent, location)
    try:
        return Transcript(os.stat(location.path).st_mtime, agent, location)
    except OSError:
        return Transcript(-math.inf, agent, location)
