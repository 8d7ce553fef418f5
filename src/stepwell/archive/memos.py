"""The few values that belong to the archive as a whole."""

from stepwell.archive.database import Connection


def get(db: Connection, name: str) -> str:
    row = db.execute("SELECT value FROM memos WHERE name = ?", (name,)).fetchone()
    return row[0] if row else ""


def put(db: Connection, name: str, value: str) -> None:
    db.execute(
        "INSERT INTO memos VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        (name, value),
    )
