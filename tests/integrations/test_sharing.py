"""An agent gets only what it was given, and never an earlier version, a credential or an ignored path."""

import io
import json
import sys

import pytest

import ctxtop as api
from ctxtop.core.base.errors import CtxtopError
from tests.search.store.test_schema import stored_by

SECRET = "90210"
TEXT = f"walrus earns {SECRET}\n"
KEY = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcw\n-----END PRIVATE KEY-----\n"
SHELLS = ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "COPILOT_AGENT_SESSION_ID", "QWEN_CODE_SESSION_ID"]


def cat(name):
    return [sys.executable, "-c", "import sys; print(open(sys.argv[1]).read())", name]


@pytest.fixture
def notes(project):
    (project / "docs").mkdir()
    path = project / "docs/notes.txt"
    path.write_text(TEXT)
    return path


@pytest.fixture
def in_shell(ctxtop, monkeypatch):
    """Runs a command as an agent's shell does."""

    def run(*words, variable=SHELLS[0], session="one"):
        with monkeypatch.context() as as_agent:
            as_agent.setenv(variable, session)
            as_agent.setattr("ctxtop.core.agents.hooks.processes.has_left_home", lambda variable: False)
            return ctxtop(*words)

    return run


@pytest.fixture
def sees(call, in_shell):
    """Whether an agent gets the secret. Every way of asking must agree."""

    def run(label="docs/notes.txt", session="one"):
        try:
            fetched = call("get", {"session": session}, address=label)
        except CtxtopError:
            fetched = ""
        commands = (["get", label], ["search", "walrus"], ["search", "--regex", "walrus.*"])
        replies = [
            fetched,
            call("search", {"session": session}, query="walrus"),
            *(in_shell(*words, session=session).out for words in commands),
        ]
        assert len({SECRET in reply for reply in replies}) == 1, replies
        return SECRET in fetched

    return run


def seen_by(ctxtop):
    return {source["label"]: source["visible_to"] for source in ctxtop("sources", "--json").json["sources"]}


def test_what_the_person_stores_is_private_until_it_is_shared(ctxtop, notes, sees):
    ctxtop("index", notes)
    assert (sees(), seen_by(ctxtop)) == (False, {"docs/notes.txt": "owner"})
    assert "overrides the agents' own rules" in ctxtop("share", "docs/notes.txt").out
    assert (sees(), seen_by(ctxtop)) == (True, {"docs/notes.txt": "agents"})
    assert ctxtop("unshare", "--all").code == 0
    assert not sees()


@pytest.mark.parametrize("share", [False, True])
def test_piped_text_and_a_commands_output_are_shared_only_if_asked(ctxtop, notes, sees, share):
    api.index(stream=io.BytesIO(TEXT.encode()), source="piped", share=share)
    assert sees("piped") == share
    api.purge("piped")
    notes.write_text(TEXT if share else TEXT * 400)  # Short output is stored only to be shared.
    ctxtop("run", "--source", "output", *(["--share"] if share else []), "--", *cat(notes))
    assert sees("output") == share
    assert "output" in seen_by(ctxtop)


def test_new_text_under_a_shared_label_is_private(sees):
    for earlier in (b"other\n", TEXT[:7].encode()):
        api.index(stream=io.BytesIO(earlier), source="piped", share=True)
        api.index(stream=io.BytesIO(TEXT.encode()), source="piped")
        assert not sees("piped")


@pytest.mark.parametrize("variable", SHELLS)
def test_a_miss_counts_the_private_sources_and_names_none(ctxtop, notes, call, in_shell, variable):
    ctxtop("index", "docs")
    missed = in_shell("search", "walrus", variable=variable)
    assert missed.code == 1
    for reply in (call("search", query="walrus"), missed.out + missed.err):
        assert ("1 private source" in reply, "notes" in reply) == (True, False)
    for words in (["sources"], ["why", "earns"], ["export", "--search", "walrus"]):
        assert SECRET not in in_shell(*words, variable=variable).out
    assert "notes" not in in_shell("sources", variable=variable).out


def test_sharing_overrides_the_agents_rules(ctxtop, notes, sees, permit):
    permit(deny=["Read(./docs/**)"])
    assert "overrides" in ctxtop("index", "docs", "--share").out
    assert sees()


def test_a_shared_folders_new_files_are_shared_until_it_is_made_private(ctxtop, notes, sees):
    notes.write_text("nothing yet\n")
    ctxtop("index", "docs", "--share")
    (notes.parent / "new").mkdir()
    (notes.parent / "new/first.txt").write_text(TEXT)
    assert sees("docs/new/first.txt")
    ctxtop("unshare", "docs")
    (notes.parent / "new/second.txt").write_text(TEXT)
    ctxtop("search", "walrus")
    assert not sees("docs/new/second.txt")


@pytest.mark.parametrize("name", ["docs/notes.txt", "docs/*.txt"])
def test_a_file_that_was_made_private_is_not_shared_by_being_rotated(ctxtop, project, notes, sees, name):
    (project / "readme.txt").write_text("Hello.\n")
    ctxtop("index", ".", "--share")
    assert ctxtop("unshare", name, "--json").json["folders"] == [str(notes.parent)]
    notes.rename(project / "docs/notes.txt.1")
    ctxtop("search", "walrus")
    assert not sees("docs/notes.txt.1")
    (project / "new.txt").write_text(TEXT)
    assert sees("new.txt")


def test_a_folder_that_was_made_private_by_its_label_shares_no_new_file(ctxtop, project, notes, sees):
    ctxtop("index", ".", "--source", "shop", "--share")
    assert ctxtop("unshare", "shop", "--json").json["folders"] == [str(project)]
    (project / "new.txt").write_text(TEXT)
    ctxtop("search", "walrus")
    assert not sees("shop/new.txt")


def test_a_file_that_an_agent_indexed_goes_to_that_session_alone(ctxtop, notes, call, sees, in_shell):
    call("index", path="docs/notes.txt")
    assert (sees(), sees(session="two"), seen_by(ctxtop)) == (True, False, {"docs/notes.txt": "session"})
    assert in_shell("index", "docs", session="two").code == 0
    notes.write_text(f"changed\n{TEXT}")
    assert (sees(), sees(session="two"), sees(session="three")) == (True, True, False)
    ctxtop("unshare", "docs/notes.txt")
    assert not sees()


def test_text_that_an_agent_pipes_in_goes_to_that_session_alone(in_shell, sees, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert in_shell("index", "-", "--source", "piped").code == 0
    assert (sees("piped"), sees("piped", session="two")) == (True, False)


def test_a_command_may_name_a_path_that_cannot_be_looked_at(ctxtop, notes, sees):
    """As `sudo tail` does. A name that is too long fails in the same way, even for root."""
    ctxtop("run", "--share", "--source", "output", "--", *cat(notes), f"{'x' * 300}/error.log")
    assert (sees("output"), seen_by(ctxtop)) == (True, {"output": "agents"})


@pytest.mark.parametrize(
    "words",
    [["share", "docs"], ["unshare", "--all"], ["index", "docs", "--share"], ["run", "--share", "--", "true"]],
)
def test_an_agent_cannot_share(ctxtop, notes, in_shell, words):
    ctxtop("index", "docs")
    assert "Only you can share" in in_shell(*words).err
    assert seen_by(ctxtop) == {"docs/notes.txt": "owner"}


@pytest.mark.parametrize("person_searches", [False, True])
@pytest.mark.parametrize("now", ["walrus earns enough\n", "\0binary", None])
def test_text_that_has_left_its_file_reaches_no_agent(ctxtop, notes, sees, now, person_searches):
    digest = ctxtop("index", notes, "--share", "--json").json["indexed"][0]["source"]["sha256"]
    assert sees()
    if now is None:
        notes.unlink()
    else:
        notes.write_text(now)
    if person_searches:
        ctxtop("search", "walrus")
    assert not sees(f"docs/notes.txt@{digest[:12]}")
    assert SECRET in ctxtop("get", f"docs/notes.txt@{digest[:12]}").out


@pytest.mark.parametrize("ignore_file", [".ctxtopignore", ".gitignore"])
def test_a_path_that_is_ignored_later_is_no_longer_served(ctxtop, project, notes, sees, ignore_file):
    (project / ".git").mkdir(exist_ok=True)
    ctxtop("index", ".", "--share")
    assert sees()
    (project / ignore_file).write_text("docs/\n")
    assert not sees()


def test_an_agent_can_index_a_log_that_git_ignores(project, notes, call, sees):
    (project / ".git").mkdir(exist_ok=True)
    (project / ".gitignore").write_text("docs/\n")
    call("index", path="docs/notes.txt")
    assert sees()


@pytest.mark.parametrize("name", [".env", "link.txt"])
def test_a_credential_file_is_never_shared(ctxtop, project, sees, name):
    (project / ".env").write_text(TEXT)
    (project / "link.txt").symlink_to(".env")
    assert "Not shared" in ctxtop("index", name, "--share").out
    assert "Not shared" in ctxtop("run", "--share", "--source", "output", "--", *cat(name)).out
    assert ctxtop("share", "--all").code == 1
    assert (sees(".env"), sees("output")) == (False, False)
    assert set(seen_by(ctxtop).values()) == {"owner"}


@pytest.mark.parametrize(
    ("start", "is_shared"),
    [("./.env:", False), ("docs/notes.txt:1:", False), ("readme.txt:1:", True), ("process.env: ", True)],
)
def test_output_that_quotes_a_secret_file_is_never_shared(project, notes, sees, start, is_shared):
    for name in (".env", "readme.txt"):
        (project / name).write_text(TEXT)
    (project / ".ctxtopignore").write_text("docs/\n")
    api.index(stream=io.BytesIO(f"first\n{start}{TEXT}".encode()), source="piped", share=True)
    assert sees("piped") == is_shared


def test_a_private_key_inside_json_is_never_shared(ctxtop, project, sees):
    (project / "deploy.json").write_text(json.dumps({"note": TEXT, "private_key": KEY}))
    ctxtop("index", "deploy.json", "--share")
    assert not sees("deploy.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_credential_in_shared_text_is_masked_for_agents_alone(ctxtop, call, encoding):
    text = "HOST=walrus\nDB_PASSWORD=tr0ub4dor-x81\n"
    api.index(stream=io.BytesIO(text.encode(encoding)), source="piped", share=True)
    replies = [call("get", address=address) for address in ("piped", "piped:2")]
    replies.append(call("search", query="DB_PASSWORD"))
    assert all("DB_PASSWORD=***" in reply for reply in replies)
    assert "x81" not in call("search", query="tr0ub4dor")
    assert api.get("piped").text() == text


def test_a_large_text_is_masked_alike_from_the_cache_and_after_a_change(ctxtop, call):
    filler = "An ordinary line.\n" * 1000
    for lead in ("", "", "A new first line.\n"):
        text = f"{lead}DB_PASSWORD=tr0ub4dor-x81\n{filler}"
        api.index(stream=io.BytesIO(text.encode()), source="piped", share=True)
        assert f"DB_PASSWORD={'*' * 13}\n" in call("get", address="piped:1-3")


def test_a_released_store_is_private_until_it_is_shared(ctxtop, project, call):
    stored_by(2, project)
    assert "größe" not in call("search", query="zebrafish")
    assert ctxtop("share", "--all").code == 0
    assert "größe" in call("search", query="zebrafish")
