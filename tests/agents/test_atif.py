import json

import pytest
from hypothesis import given

from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import last, load, prompts, quick, texts
from tests.agents.reports import report_of, reported, setup_of, typed
from tests.builders import prose

RESULTS = Category.TOOL_RESULTS
COMPACTION = {"context_management": {"type": "compaction", "boundary": "replace"}}


class Atif:
    def __init__(self, name="homemade", model="some-1", **fields):
        self.steps, self.prompts, self.prompt = [], [], 2000
        agent = {"name": name, "version": "1", "model_name": model}
        self.document = {
            "schema_version": "ATIF-v1.7",
            "session_id": "run-1",
            "agent": agent,
            "steps": self.steps,
            **fields,
        }

    def add(self, source, message, **fields):
        self.steps.append({"step_id": len(self.steps) + 1, "source": source, "message": message, **fields})
        return self.steps[-1]

    def reply(self, text, output=None, **fields):
        fields = {"metrics": {"prompt_tokens": self.prompt, "completion_tokens": 10}} | fields
        if output is not None:
            id = f"c{len(self.steps)}"
            fields["tool_calls"] = [
                {"tool_call_id": id, "function_name": "bash", "arguments": {"command": "ls"}}
            ]
            fields["observation"] = {"results": [{"source_call_id": id, "content": output}]}
        self.prompts.append(self.prompt)
        self.prompt += 10 + len(output or "") // 5
        return self.add("agent", text, **fields)

    def save(self, path, **style):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.document, **style))
        return path


def chat(**options):
    log = Atif(**options)
    log.add("system", "Help with code.")
    log.add("user", "Find the bug.")
    log.reply("Reading.", prose(900, 1))
    log.reply("Looking.", prose(500, 2))
    log.reply("Found it.")
    return log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent/trajectory.json"


@pytest.mark.parametrize("style", [{}, {"indent": 2, "sort_keys": True}])
def test_calls_and_blocks(path, style):
    log = chat()
    tool = {"type": "function", "function": {"name": "bash", "description": prose(1900)}}
    log.document["agent"]["tool_definitions"] = [tool]
    session = load(log.save(path, **style))
    assert (report_of(session)["agent"], prompts(session), session.caveats()) == ("atif", log.prompts, [])
    assert (texts(session, 3, RESULTS), typed(session)) == ([prose(900, 1), prose(500, 2)], ["Find the bug."])
    assert list(map(json.loads, texts(session, 3, Category.TOOL_DEFINITIONS))) == [tool]
    assert (texts(session, 1, Category.SYSTEM), last(session)[Category.UNRECORDED_PREFIX]) == (
        ["Help with code."],
        0,
    )


def test_steps_that_are_no_calls_or_have_no_prompt_size(path):
    log = chat()
    log.add("user", "More.")
    log.reply("Dispatched.", "ok", llm_call_count=0, metrics=None)
    log.reply("Three at once.", "ok", llm_call_count=3, metrics={"prompt_tokens": 30_000, "cost_usd": 0.5})
    log.reply("Unmetered.", metrics=None)
    session = load(log.save(path))
    assert reported(session) == [True, True, True, False, False]
    assert prompts(session)[3] < log.prompts[2] + 200
    assert [(each.usage.prompt, each.recorded_usd) for each in session.reader.calls[3].charges] == [
        (30_000, 0.5)
    ]


def test_a_reply_split_into_steps_is_one_call(path):
    log = chat()
    log.add("user", "More.")
    first = log.reply("Two things.")
    first["metrics"]["cached_tokens"] = 2000
    log.reply("", "one", metrics=None)
    log.reply("", "two", metrics=first["metrics"])
    log.reply("Done.")
    assert prompts(load(log.save(path))) == [*log.prompts[:4], log.prompts[-1]]


def test_calls_of_one_size_are_still_two(path):
    log = chat()
    log.steps[3]["metrics"] = log.steps[2]["metrics"]
    assert len(prompts(load(log.save(path)))) == 3


def test_writes_to_the_cache_that_a_converter_left_out_of_the_prompt(path):
    log = chat()
    for step, (prompt, read, written) in zip(
        log.steps[2:], [(2002, 2000, 400), (3000, 2400, 500), (9, 2900, 700)], strict=True
    ):
        step["metrics"] = {
            "prompt_tokens": prompt,
            "cached_tokens": read,
            "extra": {"cache_creation_input_tokens": written},
        }
    assert prompts(load(log.save(path))) == [2402, 3500, 3609]


def test_a_marked_step_replaces_the_history(path):
    log = chat()
    log.add("system", "Summarised.", extra=COMPACTION)
    log.add("user", "A bug.")
    log.prompt = 2100
    log.reply("Done.")
    session = load(log.save(path))
    assert [each["before_call"] for each in report_of(session)["compactions"]] == [4]
    assert (texts(session, 4, Category.SUMMARY), texts(session, 4, RESULTS), typed(session)) == (
        ["A bug."],
        [],
        ["Find the bug."],
    )


def test_a_run_goes_on_in_the_file_that_it_names(path):
    log, rest = (
        chat(continued_trajectory_ref="trajectory.cont-1.json"),
        Atif(continued_trajectory_ref="trajectory.json"),
    )
    log.add("system", "Summarised.", extra=COMPACTION)
    rest.add("user", "Find the bug.", is_copied_context=True)
    rest.reply("What was found?", is_copied_context=True, metrics=None)
    rest.reply("Done.")
    rest.save(path.with_name("trajectory.cont-1.json"))
    session = load(log.save(path))
    assert (prompts(session), len(report_of(session)["compactions"])) == ([*log.prompts, rest.prompts[1]], 1)
    assert (texts(session, 4, Category.ASSISTANT), texts(session, 4, RESULTS)) == (["What was found?"], [])


def test_sub_agents_in_the_file_beside_it_and_among_its_steps(path, tmp_path):
    inner = chat(trajectory_id="inner")
    log = chat(subagent_trajectories=[inner.document])
    places = [
        {"trajectory_id": "inner"},
        {"trajectory_path": "/logs/agent/side.json"},
        {"trajectory_path": "../out.json"},
    ]
    log.steps[2]["observation"]["results"][0]["subagent_trajectory_ref"] = places
    own = list(log.prompts)
    log.reply("Aside.", extra={"is_sidechain": True, "agent_id": "a"})
    inner.save(path.with_name("side.json"))
    inner.save(tmp_path / "out.json")
    session = load(log.save(path))
    found = [
        prompts(load(each.location.path, thread=each.location.thread)) for each in session.reader.subagents()
    ]
    assert (prompts(session), found) == (own, [inner.prompts, inner.prompts, log.prompts[3:]])


def test_limits_are_those_of_the_agent_that_was_run(path):
    assert setup_of(load(chat(name="gemini-cli").save(path))).compacts_at(1000) == 500
    assert setup_of(load(chat().save(path))).compacts_at(1000) == 1000


@quick
@given(following.mutations)
def test_junk_never_breaks_the_ledger(path, changes):
    log = chat(subagent_trajectories=[chat(trajectory_id="inner").document])
    log.add("system", "Summarised.", extra=COMPACTION)
    log.reply("Done.")
    following.assert_survives(path, json.dumps(following.mutated(log.document, changes)).encode())


@pytest.mark.parametrize(
    ("extra", "completion"),
    [
        ({"completion_tokens_details": {"reasoning_tokens": 5000}}, 5010),
        ({"reasoning_output_tokens": 5000}, 5010),
        ({"thoughts_tokens": 5000}, 5010),
        ({"reasoning_tokens": 5000}, 10),
    ],
)
def test_thinking_that_only_the_metrics_show(path, extra, completion):
    log = Atif()
    log.add("user", "Find the bug.")
    for seed in range(3):
        step = log.reply("Reading.", prose(50, seed))
        step["metrics"] |= {"completion_tokens": completion, "extra": extra}
        log.prompt += 5000
    session = load(log.save(path))
    assert last(session)[Category.THINKING] == pytest.approx(10_000, rel=0.02)
    assert (last(session)[Category.UNEXPLAINED], session.reader.calls[0].usage.output) == (0, 5010)


@pytest.mark.parametrize(("has_metrics", "usd"), [(False, 0.9), (True, 0.006 + 0.00015)])
def test_a_run_is_billed_by_its_totals_only_if_its_steps_have_no_usage(path, has_metrics, usd):
    log = Atif(model="claude-sonnet-4-5", final_metrics={"total_prompt_tokens": 300_000})
    log.add("user", "Find the bug.")
    log.reply("Reading.", prose(50), **({} if has_metrics else {"metrics": None}))
    log.reply("Found it.", metrics=None)
    assert PriceList().session_cost(load(log.save(path))) == pytest.approx(usd)
