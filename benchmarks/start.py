"""The time from a command to the agent's first request, under `stepwell run` and without it.

Run `python benchmarks/start.py [AGENT...]` as tests/clients/test_agents.py says: with the agents on PATH, in
a network namespace. The two sides take turns, after one round that fills the caches.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.model import Model
from support.real_agents import AGENTS, User, why_not

_ROUNDS = 7


def seconds(model, user, *words):
    before, start = len(model.calls), time.time()
    user.call(*words, "Hello.")
    return model.calls[before].start - start


def main(names):
    print("| Agent | Session | Alone, s | Under `run`, s | Ratio |\n|---|---|---|---|---|")
    for agent in (agent for agent in AGENTS if agent.name in names or not names):
        if why := why_not(agent):
            print(f"{agent} is skipped: {why}")
            continue
        with tempfile.TemporaryDirectory() as folder, Model() as model:
            user = User(Path(folder), agent, model.url)
            for session, mode in (("New", agent.asking), ("Resumed", agent.resuming)):
                sides = [
                    [*lead, agent.name, *mode] for lead in ([], [sys.executable, "-m", "stepwell", "run"])
                ]
                rounds = [[seconds(model, user, *side) for side in sides] for _ in range(_ROUNDS + 1)][1:]
                alone, under = map(median, zip(*rounds, strict=True))
                print(
                    f"| {agent} | {session} | {alone:.2f} | {under:.2f} | {under / alone:.2f} |", flush=True
                )


if __name__ == "__main__":
    main(sys.argv[1:])
