"""Inputs made of real transcripts: as they are, or repeated to any size with fresh ids and times."""

import hashlib
import itertools
import re
import uuid
from datetime import UTC, datetime, timedelta

TITLES = {"claude-code": "Claude Code", "codex": "Codex", "pi": "Pi"}
_PLACES = {
    "claude-code": ".claude/projects/project-{project}/{id}.jsonl",
    "codex": ".codex/sessions/2026/09/{project:02}/rollout-2026-09-{project:02}T00-00-00-{id}.jsonl",
    "pi": ".pi/agent/sessions/project-{project}/2026-09-01T00-00-00-000Z_{id}.jsonl",
}
_ID = re.compile(
    rb'("(?:id|\w*[uU]uid|\w*[uU]seID|(?:message|request|response|parent|toolCall|firstKeptEntry)Id'
    rb'|(?:call|turn|tool_use|response)_id)":")([^"\\]{8,})"'
)
_SESSION_ID = re.compile(rb'("sessionId":"|"session_id":"|"(?:session|session_meta)",.{0,90}?"id":")[^"]+')
_TIME = re.compile(rb'(?<="timestamp":")\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d')
_QUOTA_RESET = re.compile(rb'(?<="resets_at":)\d+')
_HEADER = re.compile(rb'(?m)^.{0,60}"type":"session(?:_meta)?".*\n')
# The other agents' transcripts each start a window of their own, by a record that has no parent.
_NEW_WINDOW = {"codex": b'{"type":"compacted","payload":{"message":"So far.","replacement_history":[]}}\n'}


class Transcripts:
    """One agent's transcripts, which are the `.jsonl` files in `folder/agent`."""

    def __init__(self, folder, agent):
        self.agent = agent
        self.title = TITLES[agent]
        self.files = sorted((folder / agent).glob("*.jsonl"), key=lambda file: file.stat().st_size)

    def session(self, home, megabytes=None):
        """The session of median size, or the larger half one after another until they reach a size."""
        session = Session(home, self.agent, 0)
        larger_half = self.files[len(self.files) // 2 :]
        clock = datetime(2020, 1, 1)
        with session.path.open("wb") as out:
            for number, file in enumerate(itertools.cycle(larger_half)):
                text, clock = _fresh_copy(file.read_bytes(), number, session.id, clock)
                out.write(_HEADER.sub(_NEW_WINDOW.get(self.agent, b""), text) if number else text)
                if out.tell() >= (megabytes or 0) * 1e6:
                    return session

    def month(self, home, count):
        """Whole sessions, each of which starts at a different time in the last four weeks."""
        first = datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(days=28)
        by_name = sorted(self.files)
        sessions = [Session(home, self.agent, number) for number in range(count)]
        for number, session in enumerate(sessions):
            start = first + timedelta(seconds=number * 25 * 86400 // count)
            text, _ = _fresh_copy(by_name[number % len(by_name)].read_bytes(), number, session.id, start)
            session.path.write_bytes(text)
        return sessions


class Session:
    """A transcript where its agent would keep it. Its last lines can be taken off, and written again."""

    def __init__(self, home, agent, number):
        self.home = home
        self.agent = agent
        self.id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{agent}{number}"))
        self.path = home / _PLACES[agent].format(project=number % 20 + 1, id=self.id)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._unwritten = []

    def hold_back(self, lines):
        """At most half of the file is held back."""
        size = self.path.stat().st_size
        with self.path.open("r+b") as file:
            file.seek(max(size // 2, size - 2_000_000))
            self._unwritten = file.readlines()[1:][-lines:]
            file.truncate(size - sum(map(len, self._unwritten)))

    def grow(self):
        with self.path.open("ab") as file:
            file.write(self._unwritten.pop(0))


def _fresh_copy(text, number, session_id, start):
    """Also returns the time at which the copy ends. Its pauses are as long as they were."""

    def new_id(match):
        kept = match[2][:-8]
        return match[1] + kept + hashlib.sha1(b"%d%s" % (number, match[2])).hexdigest()[:8].encode() + b'"'

    times = [datetime.fromisoformat(time.decode()) for time in _TIME.findall(text)]
    shift = start - min(times)
    shifted = ((time + shift).isoformat().encode() for time in times)
    text = _TIME.sub(lambda _: next(shifted), text)
    text = _QUOTA_RESET.sub(lambda match: b"%d" % (int(match[0]) + shift.total_seconds()), text)
    text = _SESSION_ID.sub(lambda match: match[1] + session_id.encode(), _ID.sub(new_id, text))
    return text.rstrip(b"\n") + b"\n", max(times) + shift
