"""A saved conversation run through the engine, and what that shows."""
