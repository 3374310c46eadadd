from datetime import timedelta

import pytest

from ctxtop.core.api.advice import advise
from tests.advice.sessions import Cached, grow
from tests.builders import Codex, definition, prose


def wait(claude):
    claude.clock += timedelta(minutes=20)


def switch_model(claude):
    claude.model = "claude-opus-4-5"


def reshape(system, *tools):
    def change(claude):
        claude.prompt -= claude.tokens(prose(9000))
        claude.shape(system, [definition(name) for name in tools])

    return change


def compact(claude):
    claude.compact("Summary.", 12_000)


def use_skill(claude):
    (use,) = claude.reply(tools=[("Skill", {"skill": "review"})])
    claude.result(use, "Launching skill: review")


def wait_within_the_hour(claude):
    claude.hour = True
    grow(claude, 1)
    wait(claude)


def start():
    claude = Cached(0)
    claude.shape(prose(9000), [definition("Bash")])
    return grow(claude, 2)


@pytest.mark.parametrize(
    ("change", "cause", "why"),
    [
        (wait, "expiry", "idle for 20 min; the cache lasts 5 min"),
        (switch_model, "model switch", "claude-opus-4-6 to claude-opus-4-5"),
        (reshape(prose(9000), "Bash", "Grep"), "changed tools", "Grep"),
        (reshape(prose(9000, 1), "Bash"), "changed prefix", ""),
        (compact, "compaction", "replaced"),
        (use_skill, "skill", "presumably review"),
        (wait_within_the_hour, "unknown", "nothing"),
    ],
)
def test_a_miss_has_its_cause(tmp_path, change, cause, why):
    claude = start()
    change(claude)
    claude.cold = True
    (miss,) = advise(grow(claude, 2).load(tmp_path)).cache_misses
    assert (miss.call, miss.cause, why in miss.why) == (len(claude.prompts) - 1, cause, True)
    assert miss.cost_usd * 1e6 == pytest.approx(miss.tokens * ((10 if claude.hour else 6.25) - 0.5))


@pytest.mark.parametrize(
    ("record", "message", "cached", "cause", "presumed"),
    [
        ({"version": "2.1.71"}, {}, 0, "restart", False),
        ({"effort": "high"}, {}, 0, "changed setting", False),
        ({}, {"diagnostics": {"cache_miss_reason": {"type": "tools_changed"}}}, 0, "changed tools", False),
        (
            {},
            {"diagnostics": {"cache_miss_reason": {"type": "messages_changed"}}},
            0,
            "edited history",
            False,
        ),
        ({}, {}, 5000, "changed prefix", True),
        ({}, {}, 20_000, "edited history", True),
    ],
)
def test_marks_and_where_the_cache_stopped_tell_the_rest(tmp_path, record, message, cached, cause, presumed):
    claude = grow(Cached(20_000), 5, 5000)
    last = claude.records[-1]
    last |= record
    last["message"] |= message
    last["message"]["usage"] |= {
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": claude.prompts[-1] - cached,
    }
    (miss,) = advise(claude.load(tmp_path)).cache_misses
    assert (miss.cause, miss.presumed) == (cause, presumed)


def test_a_free_cache_may_miss_for_no_reason_of_ours(tmp_path):
    misses = advise(grow(Codex(20_000), 2).load(tmp_path)).cache_misses
    assert [(miss.cause, miss.presumed) for miss in misses] == [("provider", True)]


@pytest.mark.parametrize(("first", "is_named"), [({"permissionMode": "plan"}, True), ({}, False)])
def test_a_change_of_mode_names_both_modes(tmp_path, first, is_named):
    claude = Cached(20_000)
    claude.user("Plan it.", **first)
    claude.reply("A plan.")
    claude.user("Do it.", permissionMode="acceptEdits")
    claude.cold = True
    claude.reply("Done.")
    (miss,) = advise(claude.load(tmp_path)).cache_misses
    assert (miss.cause == "changed setting") == is_named
    assert (miss.why == "presumably the mode went from plan to acceptEdits") == is_named
