import pytest

from ctxtop.core.integrations import demo as shop
from ctxtop.tui import follower
from ctxtop.tui.screens import table
from tests.builders import Claude, prose, short_session


@pytest.fixture(autouse=True)
def eager_follower(monkeypatch):
    monkeypatch.setattr(follower, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(follower, "_QUIET_POLL_SECONDS", 0.02)
    monkeypatch.setattr(follower, "_LOOK_SECONDS", 0.05)
    monkeypatch.setattr(follower, "_MOVING_SECONDS", 0.3)
    monkeypatch.setattr(table, "_POLL_SECONDS", 0.05)


@pytest.fixture
def log(project):
    """Five calls. The log is read at the second, and compacted away before the fourth."""
    log = Claude(cwd=project)
    log.user("Find the failed checkout.")
    log.run("cat access.log", f"{prose(3000)}\nERROR checkout_failed order 88421\n{prose(3000, 1)}")
    log.run("git status", "On branch main")
    log.reply("It timed out.")
    log.compact("We read a log.", 5000, trigger="manual")
    log.run("pytest", f"FAILED test_refund_rounding\n{prose(600)}")
    log.reply("One test fails.")
    return log


@pytest.fixture
def path(log, home):
    return log.write(home / f".claude/projects/shop/{log.id}.jsonl")


@pytest.fixture
def other_session(project, home):
    def write(id="other"):
        log = short_session(Claude(cwd=project, id=id))
        log.records[0]["message"]["content"] = "Rename the coupons."
        return log.write(home / f".claude/projects/shop/{id}.jsonl")

    return write


@pytest.fixture
def access_log(project):
    (project / "access.log").write_text("".join(shop.access_log(700)))
    return project / "access.log"
