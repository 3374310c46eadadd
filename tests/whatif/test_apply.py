import copy
import errno
import json
import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.api.whatif import applied_changes, apply_change, undo_change, whatif
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import data_home
from ctxtop.core.integrations.install import applying
from ctxtop.core.integrations.install.applying import _merge, _unmerge
from tests.advice.sessions import grow
from tests.builders import Codex, prose
from tests.whatif.test_whatif import by_kind, working

OWN = '{\n\t"model": "opus",   "autoCompactWindow": 900000,\n\t"permissions": { }\n}'
TRY = ("--compact-at", "100k")


@pytest.fixture
def settings(home, project):
    """The settings file of a project with one long session."""
    working(30, cwd=project).write(home / ".claude/projects/shop/s.jsonl")
    (project / ".claude").mkdir()
    (file := project / ".claude/settings.local.json").write_text(OWN)
    return file


def number_of(ctxtop, kind, *options):
    return [change["kind"] for change in ctxtop("whatif", *options, "--json").json["changes"]].index(kind) + 1


def test_a_change_is_shown_backed_up_recorded_and_undone_to_the_byte(ctxtop, settings, project, tmp_path):
    number = number_of(ctxtop, "auto_compact_size", *TRY)
    done = ctxtop("whatif", *TRY, "--apply", number, "--yes")
    assert "- autoCompactWindow: 900000\n  + autoCompactWindow: 133000" in done.out
    assert settings.read_text() == OWN.replace("900000", "133000")
    (backup,) = data_home().rglob(f"{settings.name}.ctxtop-backup-*")
    assert (backup.read_text(), str(backup) in done.out) == (OWN, True)
    (record,) = applied_changes(project)
    assert (record.title, record.agent, record.project) == (
        "Auto-compact at 100K",
        "claude-code",
        str(project),
    )
    assert applied_changes(tmp_path) == []

    number = number_of(ctxtop, "auto_compact_size", *TRY)  # The new trigger changes what the verdict saves.
    assert ctxtop("whatif", *TRY, "--json").json["changes"][number - 1]["is_applied"]
    assert "Nothing to change" in ctxtop("whatif", *TRY, "--apply", number, "--yes").out
    assert ctxtop("whatif", "--undo", "--yes").code == 0
    assert (settings.read_text(), applied_changes()) == (OWN, [])
    assert os.listdir(settings.parent) == [settings.name]  # A backup there could be committed.
    assert ctxtop("whatif", "--undo", "--yes").code == 1


@pytest.mark.parametrize("failing", ["save_applied_changes", "change_settings"])
def test_a_full_disk_leaves_the_settings_and_the_record_in_step(settings, monkeypatch, failing):
    def fail(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    change = by_kind(whatif(compact_at="100k"))["auto_compact_size"]
    monkeypatch.setattr(applying, failing, fail)
    with pytest.raises(OSError, match="No space"):
        apply_change(change)
    assert (settings.read_text(), applied_changes()) == (OWN, [])


def test_nothing_is_changed_unasked(ctxtop, settings, monkeypatch):
    number = number_of(ctxtop, "auto_compact_size", *TRY)
    assert ctxtop("whatif", *TRY, "--apply", number).code == 2
    assert ctxtop("whatif", *TRY, "--apply", number, "--dry-run", "--yes").code == 0
    assert "no change 99" in ctxtop("whatif", "--apply", 99, "--yes").err
    change = by_kind(whatif(compact_at="100k"))["auto_compact_size"]
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    for operation in (lambda: apply_change(change), undo_change):
        with pytest.raises(CtxtopError, match="terminal of your own"):
            operation()
    assert (os.listdir(settings.parent), settings.read_text()) == ([settings.name], OWN)
    assert applied_changes() == []


def test_an_edit_other_than_the_one_previewed_is_refused(settings):
    change = by_kind(whatif(compact_at="100k"))["auto_compact_size"]
    preview = apply_change(change, dry_run=True)
    settings.write_text(OWN.replace("900000", "800000"))
    with pytest.raises(CtxtopError, match="since the preview"):
        apply_change(change, previewed=preview)
    assert applied_changes() == []


def test_undo_leaves_what_the_person_changed_since(settings):
    apply_change(by_kind(whatif(compact_at="100k"))["auto_compact_size"])
    settings.write_text(edited := '{"autoCompactWindow": 250000}')
    assert undo_change().notes == ["autoCompactWindow has been changed since, and stays as it is."]
    assert (settings.read_text(), applied_changes()) == (edited, [])


def test_a_broken_file_is_left_alone(ctxtop, settings):
    settings.write_text("{oops")
    failed = ctxtop("whatif", *TRY, "--apply", number_of(ctxtop, "auto_compact_size", *TRY), "--yes")
    assert (failed.code, settings.name in failed.err, settings.read_text()) == (2, True, "{oops")


def test_a_saving_over_several_projects_goes_into_the_settings_for_all(settings, home, tmp_path):
    working(30, cwd=tmp_path, id="2").write(home / ".claude/projects/other/s.jsonl")
    apply_change(by_kind(whatif(all_projects=True, compact_at="100k"))["auto_compact_size"])
    assert json.loads((home / ".claude/settings.json").read_text()) == {"autoCompactWindow": 133_000}
    assert applied_changes(tmp_path)[0].project == ""
    apply_change(by_kind(whatif(all_projects=True, compact_at="130k"))["auto_compact_size"])
    undo_change()
    assert json.loads((home / ".claude/settings.json").read_text()) == {"autoCompactWindow": 133_000}
    undo_change()
    assert not (home / ".claude/settings.json").exists()


@pytest.mark.parametrize(
    "own",
    ["# Mine\n[tui]\ntheme = 'dark'\n", '[[skills.config]]\nname = "old" # Why\nenabled = false\n\n[tui]\n'],
)
def test_codexs_tables_are_added_to_and_restored(home, tmp_path, own):
    codex = Codex()
    listing = f"<skills_instructions>\n- deploy: {prose(900)}\n- ship: {prose(800)}\n</skills_instructions>"
    codex.add("response_item", **codex.message("developer", listing))
    codex.prompt += codex.tokens(listing)
    (home / ".codex").mkdir()
    (config := home / ".codex/config.toml").write_text(own)
    apply_change(by_kind(whatif(grow(codex, 5).write(tmp_path / "s.jsonl")))["drop_skills"])
    assert config.read_text().startswith(own)
    names = [skill["name"] for skill in tomllib.loads(config.read_text())["skills"]["config"]]
    assert names[-2:] == ["deploy", "ship"]
    config.write_text(f"model = 'x'\n{config.read_text()}")
    undo_change()
    assert config.read_text() == f"model = 'x'\n{own}"


def test_codex_can_be_set_to_compact_after_a_turn(tmp_path):
    session = grow(Codex(), 60, 3000).load(tmp_path)
    change = by_kind(whatif(session, compact_at="130k"))["compact_after_turn"]
    assert change.paste == "model_post_turn_compact_threshold_percent = 50"


def shaped(least):
    """Settings in which a key always holds the same kind of value."""
    leaves = {
        "size": st.integers(0, 2),
        "names": st.lists(st.sampled_from("abc"), min_size=least, unique=True),
    }
    inner = st.fixed_dictionaries({}, optional=leaves).filter(lambda found: len(found) >= least)
    return st.fixed_dictionaries({}, optional={**leaves, "inner": inner})


@given(shaped(0), shaped(1))
def test_unmerging_reverses_merging(before, values):
    merged = copy.deepcopy(before)
    added, replaced = _merge(merged, values, Path())
    assert _merge(merged, values, Path()) == ({}, {})
    assert (_unmerge(merged, added, replaced), merged) == ([], before)
