import pytest

import ctxtop.core.api.brief as api
from ctxtop.core.agents.prompt_text import BRIEF_OPENING
from tests.builders import Claude, Codex, Pi

REQUEST = "Fix the cart total."
OTHERS = "Always open zebra.py."


def session_of(kind, tmp_path, *messages):
    log = kind()
    for message in messages:
        log.user(message)
        log.reply("Done.")
    return log.load(tmp_path)


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
@pytest.mark.parametrize(
    "message",
    [
        f"# Context from my IDE setup:\n\n{OTHERS}\n\n## My request for Codex:\n{REQUEST}\n",
        f"# Files mentioned by the user:\n\n## a.md: {OTHERS}\n\n## My request:\n{REQUEST}\n",
        f'<in-app-browser-context a="b">\n{OTHERS}\n</in-app-browser-context>\n## My request:\n{REQUEST}',
        f"\n# Diff comments:\n\n## User Comment 1\nFile: zebra.py\nComment:\n{REQUEST}\n\n## My request:\n\n",
        f'<file name="/home/dev/notes.md">\n{OTHERS}\n</file>\n{REQUEST}',
        f"{REQUEST}\n--- Content from referenced files ---\n{OTHERS}",
        f"{BRIEF_OPENING} with the next step. {OTHERS}\n{REQUEST}",
    ],
)
def test_only_the_persons_part_is_the_title_and_the_task(tmp_path, kind, message):
    session = session_of(kind, tmp_path, message)
    text = api.brief(session).text
    assert session.title == REQUEST
    assert f'"{REQUEST}"' in text and "zebra" not in text


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
@pytest.mark.parametrize(
    "message",
    [
        "Tool loaded.",
        f"{BRIEF_OPENING} with the next step. {OTHERS}",
        f"Stop hook feedback:\n{OTHERS}",
        f"Here is the user's editor context as a JSON object. {OTHERS}",
        f"# Context from my IDE setup:\n\n{OTHERS}\n\n## My request for Codex:\n",
    ],
)
def test_a_programs_message_is_no_prompt(tmp_path, kind, message):
    session = session_of(kind, tmp_path, message, REQUEST)
    assert [prompt.block.name for prompt in session.reader.prompts] == [REQUEST]
    assert "zebra" not in api.brief(session).text


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
@pytest.mark.parametrize("tag", ["ide_opened_file", "system-reminder", "system_instruction"])
def test_a_request_may_follow_a_programs_element(tmp_path, kind, tag):
    session = session_of(kind, tmp_path, f"<{tag}>\n{OTHERS}\n</{tag}>\n\n{REQUEST}")
    assert session.title == REQUEST and "zebra" not in api.brief(session).text


@pytest.mark.parametrize(
    ("message", "title"),
    [
        (f'<skill name="tax" location="/s.md">\n{OTHERS}\n</skill>\n\nfor Spain', "/skill:tax for Spain"),
        ("Implement the following plan:\n\n# Plan: Refunds\n\nSteps.", "Implement plan: Refunds"),
        ("PLEASE IMPLEMENT THIS PLAN:\n# Refunds\n\nSteps.", "Implement plan: Refunds"),
        ("A previous agent produced the plan below for you.\n\n# Refunds", "Implement plan: Refunds"),
        ("We sell tea.\n## My request:\nAdd tax", "We sell tea. ## My request: Add tax"),
        ('\n<pasted_content id="0b3e">\nRound it\n</pasted_content id="0b3e">\n', "Round it"),
        ("<div>Total</div> is not centred", "<div>Total</div> is not centred"),
        ("<my_task>Centre it</my_task>", "<my_task>Centre it</my_task>"),
        ("Tool loaded. Why does it say that?", "Tool loaded. Why does it say that?"),
    ],
)
def test_titles(tmp_path, message, title):
    assert session_of(Pi, tmp_path, message).title == title
