"""Which conversation a running agent is in."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage
from langgraph.config import get_config

from stepwell.archive.originals import link
from stepwell.hosts.langchain.messages import as_chat


def conversation_name(messages: Sequence[AnyMessage]) -> str:
    """The thread's id, and a hash of where the agent stands in the graph and of its first message.

    The id alone will not do: a subagent inherits it, two programs may both call a thread "1", and a run need
    not have one. The random id that LangGraph gives a message tells subagents and nameless runs apart. It is
    not used otherwise, since a history that is passed as dicts gets new ids at every turn.
    """
    running = get_config().get("configurable", {})
    thread = str(running.get("thread_id", "langchain"))
    # Each level is a node's name and a task's id, which is new at every turn. The last is our own node.
    path = [level.partition(":")[0] for level in running.get("checkpoint_ns", "").split("|")[:-1]]
    by_id = bool(path) or "thread_id" not in running
    first = next(([by_id and one.id, as_chat(one)] for one in messages if one.type != "system"), None)
    return f"{thread[:200].encode(errors='replace').decode()}/{link(b'', [thread, path, first]).hex()[:16]}"
