"""Real agents, each through a task of three windows. The model is scripted, and all else outbound is off.

npm install --prefix DIR @openai/codex@0.177.3 @mariozechner/pi-coding-agent@0.73.1 opencode-ai@1.19.5
PATH=DIR/node_modules/.bin:$PATH pytest -m clients tests/clients
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.model import Model, Reply, Tool, count_tokens
from support.proxy import KEY, Proxy
from support.wire.agents import SUMMARY, checkpoints_in, handle_in
from support.work import prose

pytestmark = [pytest.mark.clients, pytest.mark.timeout(900)]

WINDOW = 100_000
TASK = "Read all the notes, and keep to port 8150."
FACT = "the harbour key hangs behind the blue lantern"
_CODEX_FEATURES = """apps plugins remote_plugin daemon_auto_start daemon_updates in_app_updates
api_key_model_discovery model_catalog_lookup skill_mcp_dependency_install system_proxy_fallback
unbounded_connection_retries"""
_OPENCODE_SWITCHES = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE EXTERNAL_SKILLS"


class Task:
    """The model's script: read three windows of notes, search for the fact if there is a tool to, and end."""

    def __init__(self, folder, shell, search=None):
        self.folder, self.shell, self.search = folder, shell, search
        self.steps = self.read = 0
        self.searched = False

    def __call__(self, call):
        if call.summary:
            return Reply(SUMMARY)
        if not call.body.get("tools"):
            return Reply("A title")
        self.read += count_tokens(call.results[-1]) if call.results else 0
        if self.read < 3 * WINDOW:
            self.steps += 1
            text = (f"Note that {FACT}.\n" if self.steps == 1 else "") + prose(self.steps, 12_000)
            (self.folder / f"n{self.steps}.txt").write_text(text)
            return Reply(tools=[self.shell(f"cat n{self.steps}.txt")], reasoning=f"Step {self.steps}.")
        if self.search and not self.searched:
            assert FACT not in call.text
            self.searched = True
            return Reply(tools=[Tool(self.search, {"handle": handle_in(call), "query": "harbour key"})])
        return Reply("All read.")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))


def carry_out(tmp_path, command, model_id, set_up, shell, search=None):
    """`set_up` writes the client's configuration, and returns its environment."""
    program = shutil.which(command[0]) or pytest.skip(f"{command[0]} is not on PATH")
    user, folder = tmp_path / "user", tmp_path / "work"
    folder.mkdir()
    task = Task(folder, shell, search)
    with Model(task, window=WINDOW) as model, Proxy(tmp_path / "home", model.url, WINDOW) as proxy:
        env = {"HOME": str(user), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", **set_up(user, proxy)}
        ran = subprocess.run(
            [program, *command[1:], TASK],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=800,
        )
        assert ran.returncode == 0 and "All read." in ran.stdout, (ran.stdout + ran.stderr)[-3000:]
        lengths = sorted(listed.entries for listed in proxy.engine.archive.listing())

    assert not model.refused and task.read >= 3 * WINDOW
    # A client that compacted by itself would have made one more call, and begun another history.
    working = [call for call in model.main if call.body.get("tools")]
    assert len(working) == task.steps + task.searched + 1 and len(model.main) <= len(working) + 1
    assert lengths[-1] > 2 * task.steps and sum(lengths[:-1]) <= 2
    last = working[-1]
    assert last.model == model_id and checkpoints_in(last) and SUMMARY in last.text and TASK in last.text
    assert not search or FACT in last.results[-1]
    print(f"{task.steps} steps; the largest request had {max(call.tokens for call in working)} tokens")


def test_codex(tmp_path):
    def set_up(user, proxy):
        config = f"""
            model = "mock-model"
            model_provider = "local"
            model_context_window = {WINDOW}
            check_for_update_on_startup = false
            web_search = "disabled"
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            analytics.enabled = false
            feedback.enabled = false
            otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
            features = {{ {", ".join(f"{name} = false" for name in _CODEX_FEATURES.split())} }}
            [model_providers.local]
            name = "local"
            base_url = "{proxy.url}/v1"
            env_key = "MOCK_KEY"
            wire_api = "responses"
            supports_websockets = true
            [mcp_servers.stepwell]
            command = '{sys.executable}'
            args = ["-m", "stepwell", "mcp"]
            env = {{ STEPWELL_HOME = '{proxy.home}' }}
            startup_timeout_sec = 60
        """
        write(user / ".codex" / "config.toml", config)
        return {"MOCK_KEY": KEY}

    def shell(line):
        return Tool("exec_command", {"cmd": line, "login": False})

    command = ["codex", "exec", "--skip-git-repo-check"]
    carry_out(tmp_path, command, "mock-model", set_up, shell, "mcp__stepwell/search_context")


@pytest.mark.parametrize(
    ("api", "model_id"),
    [
        ("openai-completions", "deepseek-mock"),
        ("anthropic-messages", "claude-mock"),
        ("openai-responses", "gpt-mock"),
    ],
)
def test_pi(tmp_path, api, model_id):
    def set_up(user, proxy):
        provider = {
            "baseUrl": proxy.url if api == "anthropic-messages" else f"{proxy.url}/v1",
            "api": api,
            "apiKey": KEY,
            "models": [{"id": model_id, "reasoning": True, "contextWindow": WINDOW, "maxTokens": 8000}],
        }
        if api == "openai-completions":
            provider["compat"] = {
                "supportsDeveloperRole": False,
                "thinkingFormat": "deepseek",
                "requiresReasoningContentOnAssistantMessages": True,
            }
        write(user / ".pi" / "agent" / "models.json", {"providers": {"local": provider}})
        write(user / ".pi" / "agent" / "settings.json", {"enableInstallTelemetry": False})
        return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}

    command = ["pi", "--provider", "local", "--model", model_id, "-p"]
    carry_out(tmp_path, command, model_id, set_up, lambda line: Tool("bash", {"command": line}))


def test_opencode(tmp_path):
    def set_up(user, proxy):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{proxy.url}/v1", "apiKey": KEY},
            "models": {"mock-model": {"reasoning": True, "limit": {"context": WINDOW, "output": 8000}}},
        }
        recall = {
            "type": "local",
            "command": [sys.executable, "-m", "stepwell", "mcp"],
            "environment": {"STEPWELL_HOME": str(proxy.home)},
            "timeout": 60_000,
        }
        config = {
            **dict.fromkeys(["autoupdate", "snapshot", "lsp", "formatter"], False),
            **dict.fromkeys(["model", "small_model"], "local/mock-model"),
            "share": "disabled",
            "enabled_providers": ["local"],
            "provider": {"local": provider},
            "mcp": {"stepwell": recall},
        }
        write(user / ".config" / "opencode" / "opencode.json", config)
        off = {f"OPENCODE_DISABLE_{name}": "1" for name in _OPENCODE_SWITCHES.split()}
        offline = {"npm_config_offline": "true", "npm_config_registry": proxy.upstream}
        return {"OPENCODE_PURE": "1", **offline, **off}

    def shell(line):
        return Tool("bash", {"command": line, "description": "Read a note"})

    carry_out(tmp_path, ["opencode", "run"], "mock-model", set_up, shell, "stepwell_search_context")
