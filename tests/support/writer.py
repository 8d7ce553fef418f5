"""A program that keeps only its last request, so that all else is in the archive or lost. It prints each."""

import json
import random
import sys
import time

from stepwell import Stepwell
from support.faults import WINDOW, turn
from support.history import SUMMARY


def main():
    print("ready", flush=True)
    home, name, seed, request, first, turns = json.loads(sys.stdin.buffer.read())
    rng = random.Random(seed)

    def summarize(prompt):
        time.sleep(rng.uniform(0, 0.02))
        return SUMMARY

    with Stepwell(home=home, window=WINDOW, summarize=summarize, retain_recent_groups=2) as well:
        for number in range(first, turns):
            request = well.conversation(name).fit([*request, *turn(seed, number)])
            print(json.dumps(request), flush=True)


if __name__ == "__main__":
    main()
