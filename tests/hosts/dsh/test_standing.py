"""Rule files, skills and recall notes in real DSH."""

import pytest

from stepwell.formats.ours import RECALLED
from support.marks import long
from support.model import Reply, Tool
from support.work import assert_reopens, brisk, prose, rewrites, workplace

RULE = "Leave db/schema.sql alone."
STEP = "Tag the build with the prefix quince."


@pytest.mark.parametrize("profile", ["sdk", long("web")])
def test_rules_and_a_loaded_skill_are_in_every_request_and_a_log_with_notes_reopens(tmp_path, profile):
    with brisk(tmp_path, profile, settings={"triggerTokens": 6000}) as agent:
        box = agent.box
        (box.work / "AGENTS.md").write_text(f"{RULE}\n{prose(1, 1500)}", encoding="utf-8")
        (folder := box.dsh_home / "skills" / "bottling").mkdir(parents=True)
        text = f"---\nname: bottling\ndescription: Cut a cider build.\n---\n{STEP}\n"
        (folder / "SKILL.md").write_text(text, encoding="utf-8")
        with box.start(profile) as dsh:
            session = dsh.session()
            load = Reply(tools=[Tool("skill", {"name": "bottling"})])
            calls = agent.run(
                session, "Cut a release.", [load, agent.reading("The whimbrel uses port 7391.")]
            )[1:]
            while len(rewrites(calls)) < 3:
                calls += agent.run(session, "Go on.", agent.readings(3, 5000))
            calls += agent.run(session, "Which port does the whimbrel use?")
        for text in (RULE, STEP, "Cut a cider build."):
            assert all(call.text.partition(RECALLED)[0].count(text) == 1 for call in calls), text
        assert "port 7391" in calls[-1].text.partition(RECALLED)[2] and not box.model.refused
        assert STEP in assert_reopens(box, session.id).text


def test_a_rule_file_is_never_clipped(tmp_path):
    with workplace(tmp_path, window=24_000, reuse=True) as agent:
        rules = f"{prose(1, 12_000)}\n{RULE}\n{prose(2, 12_000)}"
        (agent.box.work / "AGENTS.md").write_text(rules, encoding="utf-8")
        with agent.box.start() as dsh:
            calls = agent.run(
                dsh.session(), "Read it.", [agent.reading(prose(3, 45_000)), *agent.readings(5, 3600)]
            )
        assert "left out; decompress" in calls[1].text
        assert all(RULE in call.text for call in calls) and not agent.box.model.refused
