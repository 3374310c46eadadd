import json

import pytest

from ctxtop.core.analysis.probe import read_questions
from ctxtop.core.base.errors import CtxtopError
from tests.context_mode.real import program, program_variable

__all__ = ["program", "program_variable"]

GUIDE = "# Skills\nSkills are loaded from\n~/skills.\n\n# Größe\nA page holds 40 rows, at most.\n"
WANTED = [("where are skills loaded from", ("from ~/skills",)), ("größe, in rows", ("40 rows",))]
OBJECTS = [{"Question": question, "answer": answers[0]} for question, answers in WANTED]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "where are skills loaded from\tfrom ~/skills\ngröße, in rows\t40 rows\n",
        'My questions\r\n\r\nwhere are skills loaded from, from ~/skills\r\n,\r\n"größe, in rows",40 rows',
        "T;;\nAnswer;No;Question\nfrom ~/skills;x;where are skills loaded from\n40 rows;;größe, in rows\n",
        "# A comment\nwhere are skills loaded from | from ~/skills\ngröße, in rows | 40 rows\n",
        json.dumps(OBJECTS, indent=1),
        "\n\n".join(map(json.dumps, OBJECTS)),
    ],
)
def test_a_file_of_questions_as_people_save_it(tmp_path, text, encoding):
    (file := tmp_path / "questions").write_bytes(text.encode(encoding))
    assert read_questions(file) == WANTED


def test_a_question_may_have_several_answers(tmp_path):
    (file := tmp_path / "questions").write_text('{"query": "rows", "answers": ["forty", 40]}')
    assert read_questions(file) == [("rows", ("forty", "40"))]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "has no questions"),
        ("a,b\nonly a question\n", "line 2: an answer is missing"),
        ("if so, why,because\n", "line 1 has more than two columns"),
        ('[{"answer": "x"}]', "item 1: a question is missing"),
        (f"{'x' * 3000},y", "line 1: The query is longer"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, problem):
    (file := tmp_path / "questions").write_text(text)
    with pytest.raises(CtxtopError, match=problem):
        read_questions(file)


@pytest.fixture
def docs(project):
    (project / "docs").mkdir()
    (project / "docs/guide.md").write_text(GUIDE, encoding="utf-8")
    (project / "q.csv").write_text("where are skills loaded from,FROM ~/skills\nsheet length,40 rows\n")


@pytest.mark.parametrize("path", ["docs", "docs/guide.md"])
def test_a_miss_fails_the_probe(ctxtop, docs, home, path):
    result = ctxtop("probe", path, "--questions", "q.csv", "--json")
    (score,) = result.json["scores"]
    assert (result.code, [each["rank"] for each in score["questions"]]) == (1, [1, None])
    assert "1 of 2 replies held the answer" in ctxtop("probe", path, "--questions", "q.csv").out
    assert not (home / "ctxtop").exists()


def test_both_engines_are_scored(ctxtop, docs, program):
    result = ctxtop("probe", "docs", "--questions", "q.csv", "--engine", "context-mode", "--json")
    assert [(each["engine"], each["route"], each["answered"]) for each in result.json["scores"]] == [
        ("context-mode", "mcp", 1),
        ("context-mode", "cli", 1),
        ("ctxtop", "search", 1),
    ]
