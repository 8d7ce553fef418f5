import pytest

from stepwell.formats.notices import typed

REMINDER = "<system-reminder>\nThe todo list is empty.\n</system-reminder>"


@pytest.mark.parametrize(
    "text",
    [
        REMINDER,
        "<system-reminder>\nNotices end with </system-reminder> as a rule.\n</system-reminder>",
        "<command-name>/doctor</command-name>\n  <command-args></command-args>",
        "<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>",
        "<task-notification>\n<status>done</status>\n</task-notification>",
        "<environment_context>\n  <cwd>/app</cwd>\n</environment_context>",
        "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>",
        "[Request interrupted by user for tool use]",
        f"{REMINDER}\nThis session is being continued from a previous conversation. Summary: ...",
        "The conversation history before this point was compacted into this:\n<summary>x</summary>",
        '[b00007 · T1 · m00120–m00223]\nUser said: m00131 "Use port 8150."',
        "Ran `ls`\n```\na.py\n```",
    ],
)
def test_a_notice_has_no_words(text):
    assert typed([text]) == ""


@pytest.mark.parametrize(
    "text",
    [
        "  indented, and kept so\n",
        "<div>\n<p>Why is this red?</p>\n</div>",
        "<summary>Details</summary>",
        "<skill>\n<name>Archery</name>\n</skill>",
        f"What does this mean?\n```\n{REMINDER}\n```",
        f"I saw\n{REMINDER}\nin the log. Why?",
        "Strip <system-reminder>this</system-reminder>",
        "<system-reminder> is never closed here",
        "[Request interrupted by user] keeps showing up",
        "[b00007] looks wrong",
    ],
)
def test_a_users_own_text_is_kept_whole(text):
    assert typed([text]) == text


@pytest.mark.parametrize(
    "parts",
    [
        [REMINDER, "用 8150 端口", REMINDER],
        [f"{REMINDER}\n用 8150 端口\n\n{REMINDER}\n{REMINDER}\n"],
        ["<command-name>/fix</command-name>\n<command-args>用 8150 端口</command-args>"],
        ["<command-message>fix</command-message>\n<command-args>用 8150 端口</command-args>", "Its prompt."],
        ['<skill name="fix" location="/s/SKILL.md">\nSteps.\n</skill>\n\n用 8150 端口'],
        ["# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\n用 8150 端口\n"],
        ["用 8150 端口", 'Called the Read tool with the following input: {"filePath":"a"}', "1: import os"],
        ["[b00007 · T1 · m00001–m00009]\nA summary.", "用 8150 端口"],
        [
            "<system-reminder>\nThe user sent the following message:\n用 8150 端口\n\n"
            "Please address this message.\n</system-reminder>"
        ],
    ],
)
def test_words_are_picked_out_from_among_notices(parts):
    assert typed(parts) == "用 8150 端口"
