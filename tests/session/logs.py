"""Steps that the tests of the ledger share."""

import pytest

from tests.builders import Claude, Codex, Pi, prose

every_agent = pytest.mark.parametrize("agent", [Claude, Codex, Pi])


def closed(log, folder):
    """The last entry, after one more prompt and reply."""
    log.user("Again.")
    log.reply("Fine.")
    return log.load(folder).ledger.entries[-1]


def set_output(log, tokens):
    """Of the last reply."""
    last_id = [record for record in log.records if record["type"] == "assistant"][-1]["message"]["id"]
    for record in log.records:
        if record.get("message", {}).get("id") == last_id:
            record["message"]["usage"]["output_tokens"] = tokens


def long_session(log, calls):
    log.user("Keep the zebra out of the logs.")
    for number in range(calls):
        log.run(f"grep zebra {number}.log", f"zebra {prose(30, number)}")
    return log
