"""Hypothesis strategies for JSON that looks enough like messages and logs to get deep into their readers."""

import copy

from hypothesis import strategies as st

_WORDS = """
type role content text message payload data source kind id call_id tool_use_id name input output arguments
user assistant system developer tool function tool_calls function_call function_call_output tool_use
tool_result tool-call tool-result thinking reasoning image document shell_call_output compaction
cache_control uuid parentUuid parentId summary steps history messages agent response_item compacted
session_meta user/message attachment
"""

words = st.sampled_from([*_WORDS.split(), "", "\ud83d", "<system-reminder>", "</system-reminder>", "中文"])
scalars = st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | words | st.text(max_size=12)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=8,
)


@st.composite
def damaged(draw, samples):
    """One of the samples, with a few of its values replaced, removed or added."""
    root = [copy.deepcopy(draw(st.sampled_from(samples)))]
    for _ in range(draw(st.integers(1, 3))):
        parent, key = draw(st.sampled_from(list(_places(root))))
        action = draw(st.sampled_from(["replace", "replace", "remove", "add"]))
        if action == "remove" and parent is not root:
            del parent[key]
        else:
            parent[draw(words) if action == "add" and isinstance(parent, dict) else key] = draw(values)
    return root[0]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
