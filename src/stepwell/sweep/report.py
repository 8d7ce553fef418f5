"""A run's results as plain text. The first line stands alone, since DSH shows the rest only on a click."""

from collections import Counter
from collections.abc import Sequence

from stepwell.sweep.state import Result

_MOST_ALIKE = 5
"""More sessions than this that were left alone for one reason share a row."""


def report(results: Sequence[Result], dry: bool) -> str:
    if not results:
        return "There are no sessions to compact."
    alike = Counter((result.outcome, result.reason) for result in results if _untouched(result))
    crowds = {key: count for key, count in alike.items() if count > _MOST_ALIKE}
    header = ("Session", "Outcome", "Items", *(("Excess", "To read") if dry else ("Freed", "Read")))
    rows: list[tuple[Sequence[str], Sequence[str]]] = [(header, ())]
    for result in sorted(results, key=_untouched):
        if not (_untouched(result) and (result.outcome, result.reason) in crowds):
            figures = (
                f"{figure:,}" if figure else "-" for figure in (result.items, result.tokens, result.spent)
            )
            title = result.title
            rows.append(
                ((result.session, result.outcome, *figures), (f'"{title}"' if title else "", result.reason))
            )
    for (outcome, reason), count in crowds.items():
        rows.append(((f"{count:,} sessions", outcome, "-", "-", "-"), (reason,)))

    widths = [max(len(cells[at]) for cells, _ in rows) for at in range(len(header))]
    lines = [_headline(results, dry), ""]
    for cells, notes in rows:
        padded = (
            cell.rjust(widths[at]) if at > 1 else cell.ljust(widths[at]) for at, cell in enumerate(cells)
        )
        lines += ["  ".join(padded), *(f"  {' '.join(note.split())}" for note in notes if note)]
    return "\n".join(lines)


def _untouched(result: Result) -> bool:
    return result.outcome in ("nothing", "unavailable") and not result.spent


def _headline(results: Sequence[Result], dry: bool) -> str:
    outcomes = Counter(result.outcome for result in results)
    tokens, spent = sum(result.tokens for result in results), sum(result.spent for result in results)
    taken = outcomes["planned" if dry else "compacted"]
    share = f"{taken:,} of {len(results):,} session{'s' * (len(results) > 1)}"
    others = [
        f"{count:,} {name}"
        for name, count in outcomes.items()
        if name not in ("planned", "compacted", "nothing")
    ]
    share += f" ({', '.join(others)})" if others else ""
    if dry:
        return f"Dry run: would compact {share}; a model would read about {spent:,} tokens."
    return f"Compacted {share}: {tokens:,} tokens freed, and a model read {spent:,}."
