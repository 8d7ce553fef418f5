"""The scripted model must be able to refuse, or the tests that rely on it prove nothing."""

import json
import urllib.error
import urllib.request

import pytest

from support.model import Model

CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "text"}]}
WORDS = {"role": "user", "content": "汉" * 1000}


@pytest.mark.parametrize(
    ("messages", "reserve", "refusal"),
    [
        ([WORDS, CALL, RESULT], 200, None),
        ([WORDS, CALL, RESULT], 300, "maximum context length is 1000 tokens"),
        ([WORDS, CALL], 1, "tool_result"),
        ([CALL, WORDS], 1, "tool_result"),
        ([WORDS, RESULT], 1, "tool_result"),
    ],
)
def test_the_model_refuses_what_a_provider_would(messages, reserve, refusal):
    body = json.dumps({"model": "small", "max_tokens": reserve, "messages": messages}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Model(window={"small": 1000}) as model:
        try:
            response = direct.open(f"{model.url}/v1/messages", body)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            assert response.status == (400 if refusal else 200)
            assert (refusal or "Done.") in response.read().decode()
