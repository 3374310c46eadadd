from ctxtop.core.analysis.advice.losses import at_risk
from tests.advice.sessions import grow, read
from tests.builders import Claude, Codex, Pi, prose


def test_what_a_compaction_dropped_kept_and_no_longer_mentions(ctxtop, tmp_path):
    claude = Claude()
    claude.user("Never touch the migrations folder. Always run the linter before committing.")
    read(claude, "cart.py", 900)
    read(claude, "art.py", 500, 1)
    claude.user("Thanks, that looks good to me so far.")
    claude.run("echo 1 > cart.py; echo 2 > tax.py", "")
    claude.run("pytest", "collected 3\nE   KeyError: 'currency' missing in basket\n1 failed")
    claude.run("make", "ImportError: cannot import name ledger\n1 error")
    claude.run("mypy", "a.py:1: error: wrong type\n")
    claude.run("mypy", "Success")
    kept = claude.user("Now the refunds.")
    claude.reply("Yes.")
    summary = "Edited cart.py. The linter runs before each commit. ImportError: cannot import name ledger."
    claude.compact(summary, 5010, preservedMessages={"uuids": [kept]})
    read(claude, "art.py", 500, 1)
    read(claude, "new.py", 500, 2)
    path = grow(claude, 1).write(tmp_path / "s.jsonl")

    report = ctxtop("advise", path, "--compaction", 1, "--json").json
    assert report == ctxtop("advise", path, "--json").json["last_compaction"]
    assert report["dropped"][0]["label"] == "Read cart.py"
    assert [each["label"] for each in report["survived"]] == ["Now the refunds."]
    assert [(each["kind"], each["text"]) for each in report["unmentioned"]] == [
        ("instruction", "Never touch the migrations folder."),
        ("file", "tax.py"),
        ("error", "E KeyError: 'currency' missing in basket"),
    ]
    assert [each["label"] for each in report["read_again"]] == ["Read art.py"]
    assert ctxtop("advise", path, "--compaction", 2).code == 2


def test_an_encrypted_summary_is_opaque(ctxtop, tmp_path):
    codex = Codex()
    codex.user("Never touch the migrations folder.")
    codex.run("make", prose(3000))
    codex.reply("Done.")
    codex.add(
        "compacted", message="", replacement_history=[{"type": "compaction", "encrypted_content": "Zm9v"}]
    )
    codex.prompt = 6000
    path = grow(codex, 1, 10).write(tmp_path / "s.jsonl")
    report = ctxtop("advise", path, "--compaction", 1, "--json").json
    assert (report["summary"], report["unmentioned"]) == ("opaque", None)
    assert "opaque" in ctxtop("advise", path).out


def test_results_that_the_agent_keeps_are_not_at_risk(tmp_path):
    pi = Pi()
    pi.user("Go.")
    pi.run("old", prose(2000))
    grow(pi, 3, 9000)
    pi.run("recent", prose(2000, 1))
    pi.reply("Done.")
    assert [item.block.label for item in at_risk(pi.load(tmp_path), len(pi.prompts))] == ["bash old"]


def test_advice_as_of_a_call_leaves_out_later_reads(ctxtop, tmp_path):
    claude = Claude()
    claude.user("Go.")
    read(claude, "cart.py", 900)
    read(claude, "art.py", 500, 1)
    claude.reply("Yes.")
    claude.compact("Read two files.", 5010)
    read(claude, "art.py", 500, 1)
    read(claude, "cart.py", 900)
    path = grow(claude, 1).write(tmp_path / "s.jsonl")

    def read_again(call):
        report = ctxtop("advise", path, "--call", call, "--json").json["last_compaction"]
        return [each["label"] for each in report["read_again"]]

    assert [read_again(call) for call in (4, 5, 6)] == [[], ["Read art.py"], ["Read art.py", "Read cart.py"]]
