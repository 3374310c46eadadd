import json
import time

import pytest

import ctxtop.core.api.brief as api
from ctxtop.core.api.hook import hook
from tests.builders import Claude


@pytest.fixture
def log():
    log = Claude()
    log.user("Rewrite the payment module with decimals.")
    for number in range(30):
        (call,) = log.reply(
            tools=[("Edit", {"file_path": f"/home/dev/shop/part{number}/checkout_service.py"})]
        )
        log.result(call, "ok")
    return log


def before_compaction(path, instruction=""):
    event = {
        "hook_event_name": "PreCompact",
        "transcript_path": str(path),
        "custom_instructions": instruction,
    }
    return hook(json.dumps(event).encode())


def test_the_hook_adds_the_brief_only_if_it_has_not_come_another_way(log, tmp_path):
    path = log.write(tmp_path / "s.jsonl")
    brief = api.brief(path)
    pasted = brief.line.removeprefix("/compact ")
    assert pasted != brief.text
    for instruction in (brief.text, pasted, f"Mind the VAT. {pasted}", api.brief(path, 1).text):
        assert before_compaction(path, instruction) == ""
    assert before_compaction(path, "Mind the VAT.") == brief.text


def test_the_hook_waits_out_only_what_is_left_of_the_agents_batch(log, tmp_path, monkeypatch):
    path = log.write(tmp_path / "s.jsonl")
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        log.user("Never touch the migrations.")
        log.write(path)

    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "thread_time", lambda: 0.11)
    assert "Never touch the migrations." in before_compaction(path)
    monkeypatch.setattr(time, "thread_time", lambda: 0.2)
    before_compaction(path)
    assert waits == pytest.approx([0.04, 0])
