"""Hosts translate between an agent and the one loop. They decide nothing."""
