"""Putting a request's history together so that any provider takes it, for the proxy and the library."""
