"""The client's side of each protocol: an agent that reads a file whenever the model asks it to."""

import itertools
import json
import re

from support.model import Reply, Tool
from support.proxy import KEY, send
from support.work import prose

SUMMARY = "Some notes were read."
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
_numbers = itertools.count(1)


def script(call):
    """It answers a question, and otherwise reads another file."""
    if call.summary:
        return Reply(SUMMARY)
    number = next(_numbers)
    if call.text.endswith("?"):
        return Reply(f"Answer {number}.", reasoning=f"Thought {number}.")
    return Reply(tools=[Tool("read", {"path": f"notes/n{number}.txt"})], reasoning=f"Thought {number}.")


def checkpoints_in(call):
    return re.findall(r"^\[b\d{5} · T", call.text, re.MULTILINE)


def handle_in(call):
    return re.findall(r"with handle (\w+)", call.text)[-1]


class Agent:
    """Unless `patient` is off, summaries arrive between two requests. `fields` are added to each body."""

    path = field = ""

    def __init__(self, proxy, task="Read the notes.", patient=True, **fields):
        self.proxy, self.patient, self.fields = proxy, patient, fields
        self.system, self.headers = "You are careful.", {"Authorization": f"Bearer {KEY}"}
        self.history, self.filler = [self.user(task)], ""

    def user(self, text):
        return {"role": "user", "content": text}

    def twin(self, keep=None):
        """Another client, which has the first so many messages too."""
        other = type(self)(self.proxy, patient=self.patient, **self.fields)
        other.history = self.history[:keep]
        return other

    def post(self, suffix=""):
        response = send(self.proxy.url, self.path + suffix, self.body(), self.headers)
        self.proxy.settle(self.patient)
        return response

    def ask(self):
        response = self.post()
        assert response.status == 200, response.body
        return response.json

    def step(self, result=None):
        """One request, and the result of the call that comes back: by default about 450 tokens."""
        text = result or f"{self.filler}\n{prose(next(_numbers), 1500)}"
        self.history += self.taken(self.ask(), text)

    def work(self, steps):
        for _ in range(steps):
            self.step()
        return self

    def until_commit(self, model):
        """Up to and including the first request that does not extend the one before it."""
        self.step()
        for _ in range(60):
            self.step()
            if not model.main[-1].text.startswith(model.main[-2].text):
                assert checkpoints_in(model.main[-1])
                return self
        raise AssertionError("nothing was committed")

    def say(self, text):
        self.history.append(self.user(text))
        self.step()


class Chat(Agent):
    path, field = "/v1/chat/completions", "messages"

    def body(self):
        tools = [{"type": "function", "function": {"name": "read", "parameters": _SCHEMA}}]
        messages = [{"role": "system", "content": self.system}, *self.history]
        return {"model": "deepseek-mock", "messages": messages, "tools": tools, **self.fields}

    def taken(self, reply, text):
        message = reply["choices"][0]["message"]
        calls = message.get("tool_calls", [])
        return [message, *({"role": "tool", "tool_call_id": call["id"], "content": text} for call in calls)]


class Messages(Agent):
    """It uses all four cache markers, and moves two of them along."""

    path, field = "/v1/messages", "messages"

    def user(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def body(self):
        marker, messages = {"cache_control": {"type": "ephemeral"}}, json.loads(json.dumps(self.history))
        for message in messages[-2:]:
            message["content"][-1] |= marker
        return {
            "model": "claude-mock",
            "max_tokens": 1000,
            "system": [{"type": "text", "text": self.system, **marker}],
            "tools": [{"name": "read", "input_schema": _SCHEMA, **marker}],
            "thinking": {"type": "adaptive"},
            "messages": messages,
            **self.fields,
        }

    def taken(self, reply, text):
        calls = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call, "content": text} for call in calls]
        said = {"role": "assistant", "content": reply["content"]}
        return [said, {"role": "user", "content": results}] if results else [said]


class Responses(Agent):
    path, field = "/v1/responses", "input"

    def body(self):
        tools = [{"type": "function", "name": "read", "parameters": _SCHEMA}]
        items = [{"role": "developer", "content": self.system}, *self.history]
        return {"model": "gpt-mock", "input": items, "tools": tools, "store": False, **self.fields}

    def taken(self, reply, text):
        calls = [item["call_id"] for item in reply["output"] if item["type"] == "function_call"]
        outputs = [{"type": "function_call_output", "call_id": call, "output": text} for call in calls]
        return [*reply["output"], *outputs]


AGENTS = [Chat, Messages, Responses]
