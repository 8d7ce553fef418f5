import pytest

from support.dsh_user import User, read_json, write


@pytest.fixture
def user(tmp_path, monkeypatch):
    user = User(tmp_path, monkeypatch)
    user.run("install")
    return user


def relaunch(user, **changes):
    path = user.profile.bundle / "launch.json"
    write(path, read_json(path) | changes)


def faults(user):
    outcome = user.run("doctor")
    found = [line for line in outcome.text.splitlines() if line.startswith("fault")]
    assert outcome.status == bool(found)
    return "\n".join(found)


def test_a_good_installation_passes(user):
    outcome = user.run("doctor")
    assert [line.split()[0] for line in outcome.text.splitlines()] == ["ok"] * 3, outcome.text
    assert str(user.home / "stepwell.log") in outcome.text


DAMAGE = {
    "not installed": lambda user: user.run("uninstall"),
    "switched off": lambda user: write(user.profile.manifest, {"dsh": {"profile": {"bundles": []}}}),
    "is gone": lambda user: relaunch(user, python=str(user.root / "python")),
    "version 0.0.1": lambda user: relaunch(user, version="0.0.1"),
    "damaged": lambda user: write(user.profile.bundle / "launch.json", "{"),
    "not this Stepwell's": lambda user: write(user.profile.bundle / "index.js", "// older"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_the_fix_that_is_given_works(user, cause):
    DAMAGE[cause](user)
    found = faults(user)
    assert cause in found
    assert "`stepwell dsh install`" in found
    user.run("install")
    assert not faults(user)


MISTAKES = {
    "too old": lambda user: user.has_dsh("0.1.1"),
    "switches off the row": lambda user: write(user.profile.patch, "- {id: stepwell, disabled: true}"),
    "not valid YAML at line 2": lambda user: write(user.profile.patch, "- id: a\n b: c: d"),
    "byte order mark": lambda user: write(
        user.profile.manifest, "\ufeff" + user.profile.manifest.read_text("utf-8")
    ),
    "config.json": lambda user: write(user.home / "config.json", "{"),
    "sidecar fails its check": lambda user: relaunch(user, home=str(write(user.root / "a file", ""))),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_fault_outside_the_bundle_is_named(user, cause):
    MISTAKES[cause](user)
    assert cause in faults(user)
