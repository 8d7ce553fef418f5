import json

import pytest

from stepwell.hosts.proxy.scanner import Scanner


@pytest.mark.parametrize("source", ["-12.5e+30", '"中\\u6587\\n"', '{"a": [true, null]}', "-Infinity"])
def test_a_value_is_read_whole_wherever_the_first_look_ends(monkeypatch, source):
    for reach in range(1, 25):
        monkeypatch.setattr("stepwell.hosts.proxy.scanner._FIRST_REACH", reach)
        scanner = Scanner(f" {source}, 1".encode())
        assert scanner.value() == (json.loads(source), 1) and scanner.skip(",")
