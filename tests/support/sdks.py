"""A program's loop around `fit` in each format. It uses the real SDK, and keeps that SDK's own objects."""

import contextlib
import itertools

import anthropic
import openai

from support.history import user
from support.prose import prose
from support.proxy import KEY

SYSTEM = "You are careful."
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


class Program(contextlib.AbstractContextManager):
    """With `echoes` it keeps only the last result and what came after. `chat` may be replaced."""

    format = model = ""
    Client, Error, root = openai.OpenAI, openai.APIStatusError, "/v1"

    def __init__(self, well, model, echoes=False, name="talk"):
        self.chat, self.echoes, self.server = well.conversation(name, self.format), echoes, model
        self.client = self.Client(base_url=model.url + self.root, api_key=KEY, max_retries=0)
        self.messages, self.request, self._numbers = [], [], itertools.count()
        self.tools = [self.reading, *self.chat.tools()]

    def __exit__(self, *_):
        self.client.close()

    def step(self, result=None):
        """One request. A call of `read` gets that result: by default about 900 tokens."""
        while True:
            self.request = self.fit()
            try:
                reply = self.send()
                break
            except self.Error as error:
                if not self.chat.refused(error):
                    raise

        def run(name, arguments):
            if name != "read":
                return self.chat.call_tool(name, arguments)
            return result or prose(next(self._numbers), 3000)

        self.messages = [*(self.request if self.echoes else self.messages), *self.taken(reply, run)]
        return self.server.main[-1]

    def say(self, text, result=None):
        self.messages.append(user(text))
        return self.step(result)

    def end_turn(self):
        fitted = self.fit()
        self.messages = fitted if self.echoes else self.messages

    def fit(self):
        return self.chat.fit(self.messages, self.tools, system=SYSTEM)


class Chat(Program):
    format, model = "chat", "gpt-mock"
    reading = {"type": "function", "function": {"name": "read", "parameters": _SCHEMA}}  # noqa: RUF012

    def send(self):
        messages = [{"role": "system", "content": SYSTEM}, *self.request]
        return self.client.chat.completions.create(model=self.model, messages=messages, tools=self.tools)

    def taken(self, reply, run):
        self.chat.record_usage(reply.usage.prompt_tokens)
        yield (message := reply.choices[0].message)
        for call in message.tool_calls or ():
            result = run(call.function.name, call.function.arguments)
            yield {"role": "tool", "tool_call_id": call.id, "content": result}


class Anthropic(Program):
    format, model = "anthropic", "claude-mock"
    Client, Error, root = anthropic.Anthropic, anthropic.APIStatusError, ""
    reading = {"name": "read", "input_schema": _SCHEMA}  # noqa: RUF012

    def send(self):
        fixed = {"model": self.model, "max_tokens": 1000, "system": SYSTEM, "thinking": {"type": "adaptive"}}
        return self.client.messages.create(messages=self.request, tools=self.tools, **fixed)

    def taken(self, reply, run):
        used = reply.usage
        cached, written = used.cache_read_input_tokens, used.cache_creation_input_tokens
        self.chat.record_usage(used.input_tokens + cached + written, cached, written=written)
        yield {"role": "assistant", "content": reply.content}
        if results := [
            {"type": "tool_result", "tool_use_id": block.id, "content": run(block.name, block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]:
            yield user(results)


class Responses(Program):
    format, model = "responses", "gpt-mock"
    reading = {"type": "function", "name": "read", "parameters": _SCHEMA}  # noqa: RUF012

    def send(self):
        fixed = {"model": self.model, "instructions": SYSTEM, "store": False}
        return self.client.responses.create(input=self.request, tools=self.tools, **fixed)

    def taken(self, reply, run):
        self.chat.record_usage(reply.usage.input_tokens)
        yield from reply.output
        for item in reply.output:
            if item.type == "function_call":
                output = run(item.name, item.arguments)
                yield {"type": "function_call_output", "call_id": item.call_id, "output": output}
