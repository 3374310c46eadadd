import pytest

from ctxtop.core.analysis.compare.pairing import read_results
from ctxtop.core.base.errors import CtxtopError


def read(tmp_path, data):
    (tmp_path / "results.csv").write_bytes(data)
    return read_results(tmp_path / "results.csv", ("plain", "with-ctx"))


@pytest.mark.parametrize(
    "data",
    [
        "task,a,b\ncafé,pass,fail\n".encode(),
        "Results, June\r\n\r\n Task ;B;A\r\n;;\r\nCafé.jsonl;0,0;1,0\r\nTotal;0;1\r\n".encode("cp1252"),
        "task_id\tplain\twith-ctx\ncafé\tTRUE\tFALSE\n".encode("utf-16"),
        'task,pass_a,pass_b,note\n"café", yes, no,"a, b"\n'.encode("utf-8-sig"),
        "task,arm,passed\ncafé\0,plain,1E+00\ncafé,B,0\n".encode(),
    ],
)
def test_forms_that_mean_the_same(tmp_path, data):
    assert read(tmp_path, data) == {("café", 0): True, ("café", 1): False}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"task,a,b\nx,0.5,1\n", "line 2: '0.5'"),
        (b"task,a,b\nx,1,1\nx,0,1\n", "line 3: x has both"),
        (b"task,arm,passed\nx,third,1\n", "the arm 'third'"),
        (b"x,1,0\n", "no header"),
        (b"", "no header"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, data, message):
    with pytest.raises(CtxtopError, match=message):
        read(tmp_path, data)
