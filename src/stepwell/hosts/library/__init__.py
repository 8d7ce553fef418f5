"""The Python interface: a host like any other, whose messages are a program's own list."""
