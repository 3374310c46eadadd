"""The instruction to give a compaction, and the note to give the agent after one."""

from ctxtop.core.analysis.brief.facts import Facts, facts_at
from ctxtop.core.analysis.brief.omissions import omitted_from
from ctxtop.core.analysis.brief.rules import LASTING, TYPED
from ctxtop.core.analysis.brief.wording import Paragraph, Topic, failure_words, quoted, safe, whole_commands
from ctxtop.core.session.session import Session

BRIEF_TOKENS = 600
NOTE_TOKENS = 300
_SHORT_REQUEST = 40  # Characters.
_BRIEF = "Keep all of this in the summary, with the next step, decisions made and any open error's text."
_NOTE = "From before the compaction, as the user would put it."


def brief_text(session: Session, call: int | None = None) -> str:
    """One paragraph, as of a call or as things stand. Empty if there is nothing to keep."""
    return brief_of(facts_at(session, call), session.model)


def brief_of(facts: Facts, model: str, most_characters: int | None = None) -> str:
    brief = Paragraph(_BRIEF, BRIEF_TOKENS, model, most_characters)
    # The first round holds what matters most of each topic, so that no topic crowds out another.
    _add_rules(brief, facts, least_weight=TYPED + LASTING, most=6)
    *earlier, latest = facts.tasks or [""]
    if latest:
        lead = "latest " if earlier else ""
        brief.add(Topic.TASK, [lead + quoted(latest, 220)], order=[2])
    if len(latest) < _SHORT_REQUEST:  # It may mean little without the one before.
        _add_last_of(earlier, brief)
    brief.add(Topic.FAILING, map(failure_words, facts.failing[:2]))
    _add_rules(brief, facts, least_weight=TYPED, most=4)
    brief.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[:3]))
    brief.add_files(facts.files[:20])
    brief.add(Topic.WORKED, whole_commands(facts.worked[:2]))
    _add_rules(brief, facts, least_weight=TYPED, most=20)
    _add_last_of(earlier[:1], brief)
    brief.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[3:10]))
    brief.add_files(facts.files[20:40])
    _add_last_of(earlier, brief)
    _add_rules(brief, facts, least_weight=LASTING, most=4)
    brief.add(Topic.WORKED, whole_commands(facts.worked[2:5]))
    return str(brief)


def note_text(session: Session, summary: str | None) -> str:
    """What a summary of the session's last call lacks. With no summary to go by, all that matters most."""
    facts = facts_at(session)
    note = Paragraph(_NOTE, NOTE_TOKENS, session.model)
    if summary is not None:
        facts = omitted_from(summary, facts)
    _add_rules(note, facts, least_weight=TYPED, most=10)
    note.add(Topic.FAILING, map(failure_words, facts.failing[:2]))
    note.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[:3]))
    note.add_files([file for file in facts.files if file.edited][:10])
    return str(note)


def _add_last_of(tasks: list[str], brief: Paragraph) -> None:
    """Adds the last of `tasks`, which start with the session's first."""
    if len(tasks) == 1:
        brief.add(Topic.TASK, [f"first {quoted(tasks[0], 160)}"], order=[0])
    elif tasks:
        brief.add(Topic.TASK, [f"then {quoted(tasks[-1], 160)}"], order=[1])


def _add_rules(paragraph: Paragraph, facts: Facts, *, least_weight: int, most: int) -> None:
    """Adds the weightiest, and of those the latest. They are written oldest first."""
    rules = facts.rules
    places = [place for place, rule in enumerate(rules) if rule.weight >= least_weight]
    chosen = sorted(places, key=lambda place: (rules[place].weight, place), reverse=True)[:most]
    paragraph.add(Topic.RULES, (quoted(rules[place].text, 300) for place in chosen), order=chosen)
