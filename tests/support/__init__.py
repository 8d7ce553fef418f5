"""Helpers for tests: a scripted model server, and real hosts started offline."""
