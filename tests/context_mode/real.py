"""Helpers for tests that run the real context-mode, always offline and in a scratch home."""

import os

import pytest

from ctxtop.core.search.context_mode.program import PROGRAM_VARIABLE, UNTHROTTLED, Program, find_program

# Looked up now: the home fixture clears ctxtop's variables before each test.
PROGRAM = find_program()

NOT_INSTALLED = f"context-mode is neither on PATH nor named by {PROGRAM_VARIABLE}"


@pytest.fixture(autouse=True)
def program_variable(home, monkeypatch):
    if PROGRAM:
        monkeypatch.setenv(PROGRAM_VARIABLE, os.path.abspath(PROGRAM))


def access_log(lines=700):
    rows = [
        f'10.0.{n % 7}.{n % 250} - - [02/Jan/2027:09:{n % 60:02}:00 +0000] "GET /api/v1/items/{n} HTTP/1.1" '
        f'200 {1000 + n} "-" "curl/8.1"'
        for n in range(lines)
    ]
    rows[lines // 2] = "ERROR checkout_failed payment_timeout order 88421"
    return "\n".join(rows) + "\n"


@pytest.fixture
def program(home, project, tmp_path):
    """The real program as Claude Code would run it in the test's project."""
    if PROGRAM is None:
        pytest.skip(NOT_INSTALLED)
    return Program(project, home / ".claude/context-mode", home, {"TMPDIR": str(tmp_path), **UNTHROTTLED})
