"""Putting the bridge into a DSH profile, checking it there, and taking it out again."""
