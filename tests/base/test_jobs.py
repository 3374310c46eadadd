import pickle
import time

import pytest

from ctxtop.core.base import jobs


def test_a_job_that_cannot_be_sent_to_a_worker_fails_and_does_not_hang(monkeypatch):
    monkeypatch.setattr(jobs.os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    with pytest.raises((AttributeError, pickle.PicklingError)):
        list(jobs.in_parallel(lambda _: time.sleep(0.01), range(200), "Waiting"))
