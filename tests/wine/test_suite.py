"""Tests that meet files, locks, sockets and processes, run by Windows' CPython."""

import pytest

pytestmark = [pytest.mark.wine, pytest.mark.timeout(1800)]

AREAS = {
    "settings and setup": ["settings/test_saved.py", "hosts/dsh/test_setup_install.py"],
    "doctor": ["hosts/dsh/test_setup_doctor.py"],
    "archive": ["archive/test_indexing.py", "archive/test_forgetting.py", "faults/test_damage.py"],
    "processes": ["faults/test_kills.py", "faults/test_sharing.py"],
    "engine": ["engine/test_workers.py", "engine/test_interruptions.py"],
    "proxy": [
        "hosts/proxy/test_command.py",
        "hosts/proxy/test_relay.py::test_a_stream_is_relayed_as_it_arrives",
        "hosts/proxy/test_relay.py::test_a_client_that_leaves_cancels_the_upstream_call",
        "hosts/proxy/test_summaries.py::test_no_request_waits_for_a_summary",
    ],
    "commands": ["cli/test_config.py", "cli/test_conversations.py", "wine/on_windows.py"],
}


@pytest.fixture(scope="module")
def python(wine):
    return wine.install_python()


@pytest.mark.parametrize("area", AREAS)
def test_on_windows(wine, python, area):
    options = ["-o", "addopts=", "--import-mode=importlib", "-p", "no:cacheprovider", "-m", "not long"]
    wine.run(
        python,
        "-m",
        "pytest",
        *options,
        "-rs",
        "--tb=short",
        "--durations=3",
        *("-k", "not postgres and not a_good_installation"),  # They need a server, and a DSH that starts.
        *(f"tests/{name}" for name in AREAS[area]),
    )
