"""The policy, as pure functions: no I/O, clock, thread or provider format."""
