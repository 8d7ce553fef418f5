"""A replay's cost beside the other ways to run the same conversation, and what that comes to in words."""

from typing import Any

from stepwell.replay import baselines
from stepwell.replay.baselines import Traffic
from stepwell.replay.cost import PRICES, Request, total
from stepwell.replay.run import Run

_SAME = 0.02


def compare(run: Run, plain: Traffic) -> dict[str, Any]:
    ways = {} if run.server else {"digests": Traffic(run.traffic.requests)}
    ways["model"] = run.traffic
    ways["rolling"] = baselines.rolling(run.shape.overhead, run.growth, run.shape.window)
    ways["none"] = plain
    costs = {name: _cost(name, traffic, plain, run) for name, traffic in ways.items()}
    return {
        "prices": [{"miss": 1, "hit": prices.hit, "output": prices.output} for prices in PRICES],
        "ways": costs,
        "verdict": _verdict(costs, run),
        "assumptions": _assumptions(run),
    }


def _cost(name: str, traffic: Traffic, plain: Traffic, run: Run) -> dict[str, Any]:
    labels = {
        "digests": "Stepwell, digests",
        "model": f"Stepwell, {run.server.model}" if run.server else "Stepwell, with a model (estimated)",
        "rolling": f"Rolling summary at {baselines.THRESHOLD:.0%}",
        "none": "No compaction",
    }
    sent, summaries, base = total(traffic.requests), total(traffic.summaries), total(plain.requests)
    costs = [total((sent, summaries)).cost(prices) for prices in PRICES]
    return {
        "label": labels[name],
        "conversation": _tokens(sent),
        "summarizer": _tokens(summaries),
        "overWindow": sum(request.input > run.shape.window for request in traffic.requests),
        "cost": [round(cost) for cost in costs],
        "relative": [round(cost / base.cost(prices), 3) for cost, prices in zip(costs, PRICES, strict=True)],
    }


def _tokens(request: Request) -> dict[str, int]:
    return {"hit": request.cached, "miss": request.input - request.cached, "output": request.output}


def _verdict(costs: dict[str, dict[str, Any]], run: Run) -> list[str]:
    """Judged with a model's summaries paid for, as the rolling summary's are."""
    said = []
    if not run.commits:
        said.append(
            "Nothing was committed, so compaction saves no money here. A smaller --window shows more."
        )
    else:
        for at, prices in enumerate(PRICES):
            ours, rolling, plain = (costs[name]["cost"][at] for name in ("model", "rolling", "none"))
            said.append(
                f"With hits at {prices.hit:g}x, Stepwell with a model costs {_against(ours, plain)} no "
                f"compaction and {_against(ours, rolling)} the rolling summary."
                + (" Compaction does not save money here." if ours >= plain else "")
            )
    if over := costs["none"]["overWindow"]:
        said.append(f"Without compaction, {over:,} of {len(run.growth):,} requests would not fit the window.")
    return said


def _against(cost: float, other: float) -> str:
    change = cost / other - 1
    if abs(change) < _SAME:
        return "about the same as"
    return f"{abs(change):.0%} {'more' if change > 0 else 'less'} than"


def _assumptions(run: Run) -> list[str]:
    ours = (
        "Summaries are priced like the conversation's model, uncached, and arrive before the next request."
        if run.server
        else "Digests need no model and cost nothing. The estimate with a model adds one uncached call a "
        "block, at the conversation's prices."
    )
    return [
        f"Tokens are estimated. Costs are in uncached input tokens, and output counts {PRICES[0].output:g}x.",
        "The cache holds the previous request, never expires and is free to write.",
        ours,
        f"The rolling summary keeps the last {baselines.RETAINED:.0%} of the window, reads the rest from the "
        f"cache and writes 1/{1 / baselines.SUMMARY_SHARE:g} of it, "
        f"at most {baselines.LONGEST_SUMMARY:,} tokens.",
        "The model's responses are the log's, whatever it was shown: no recall calls, no repeated work.",
    ]
