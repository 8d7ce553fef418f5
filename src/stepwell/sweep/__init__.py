"""The daily sweep of idle conversations. A host supplies a `SweepHost` and starts a `Sweeper`."""
