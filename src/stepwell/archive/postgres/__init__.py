"""The archive on a PostgreSQL server. Only this package needs the `postgres` extra."""
