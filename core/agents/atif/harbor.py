"""The folders that a Harbor run leaves: one for each trial, which is one attempt at one task."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.agents.settings.reading import settings_in

TRIAL_ID = re.compile(r"__[A-Za-z0-9]+$")


class Trial(NamedTuple):
    task: str
    started: str
    logs: Path
    """The folder that the agent wrote to. It may hold the agent's own transcript too."""
    passed: bool | None

    @property
    def trajectory(self) -> Path:
        return self.logs / "trajectory.json"


class _HarborVerdict(Struct):
    rewards: dict[str, float] | None = None


class _HarborResult(Struct):
    task_name: str = ""
    started_at: str | None = None
    verifier_result: _HarborVerdict | None = None


def trials_in(folder: Path) -> Iterator[Trial]:
    """Every trial under a folder. Each step of a task that has several is a trial of its own."""
    for parent, subfolders, files in os.walk(folder):
        trial = Path(parent)
        has_logs = "agent" in subfolders and (
            "result.json" in files or (trial / "agent/trajectory.json").is_file()
        )
        has_steps = "steps" in subfolders and "result.json" in files
        subfolders[:] = [] if has_logs or has_steps else sorted(set(subfolders) - {".git", "node_modules"})
        if not has_logs and not has_steps:
            continue
        result = settings_in(trial / "result.json", _HarborResult)
        # The folder has only the first 32 characters of the task's name.
        task = result.task_name or TRIAL_ID.sub("", "/".join(trial.relative_to(folder).parts))
        started = result.started_at or ""
        if has_steps:
            for step in sorted(trial.glob("steps/*/agent")):
                yield Trial(f"{task}/{step.parent.name}", started, step, _passed(step.parent, None))
        else:
            yield Trial(task, started, trial / "agent", _passed(trial, result.verifier_result))


def _passed(folder: Path, verdict: _HarborVerdict | None) -> bool | None:
    """A pass is the full reward. None if the trial has no reward, or several with no main one."""
    rewards = (verdict.rewards if verdict else None) or {}
    if "reward" in rewards or len(rewards) == 1:
        return rewards.get("reward", max(rewards.values())) >= 1
    try:
        return float((folder / "verifier/reward.txt").read_bytes()) >= 1
    except (OSError, ValueError):
        return None
