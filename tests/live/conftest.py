from functools import partial

import pytest

from tests.live.machine import Live


@pytest.fixture
def live(home, project):
    return partial(Live, home, project)
