"""A real PostgreSQL server of the tests' own, on 127.0.0.1."""

import atexit
import contextlib
import functools
import itertools
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

PASSWORD = "second-secret-of-the-database"


def programs():
    """Debian keeps them off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        pytest.skip("no PostgreSQL server: install one, such as Debian's `postgresql` package")
    return Path(found).resolve().parent


class Postgres:
    """With `flush` it has the settings of a real one. Without, it does not wait for the disk."""

    def __init__(self, flush=False):
        self._programs, self._flush, self._numbers = programs(), flush, itertools.count()
        self._folder = Path(tempfile.mkdtemp(prefix="stepwell-postgres-"))
        self._data = self._folder / "data"
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # It refuses root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._run(
            "initdb", "-N", "-E", "UTF8", "--no-locale", "-U", "owner", "-A", "password", "--pwfile=password"
        )
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self._data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''" + ("" if self._flush else " -F")
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def stop(self, mode="immediate"):
        """By default as a crash does."""
        self._run("pg_ctl", "stop", "-m", mode)

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        with psycopg.connect(self.url("postgres")) as db:
            sql = "SELECT pid FROM pg_stat_activity WHERE pid != pg_backend_pid() AND usename = 'owner'"
            pids = [pid for (pid,) in db.execute(sql)]
        pids.append(int((self._data / "postmaster.pid").read_text().split()[0]))

        def tell(number):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

        tell(signal.SIGSTOP)
        try:
            yield
        finally:
            tell(signal.SIGCONT)

    def url(self, name):
        return f"postgresql://owner:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def database(self, options=""):
        """The URL of a new and empty one."""
        name = f"d{next(self._numbers)}"
        sql(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def dump(self, url):
        command = [self._programs / "pg_dump", "--no-owner", url]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def restore(self, url, dump):
        command = [self._programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url]
        subprocess.run(command, input=dump, stdout=subprocess.DEVNULL, check=True)

    def _run(self, program, *words):
        command = [self._programs / program, "-D", self._data, *words]
        ran = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert not ran.returncode, ran.stderr


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True, options="-c search_path=stepwell") as db:
        cursor = db.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


@functools.cache
def shared_server():
    """It lasts as long as this process."""
    server = Postgres()
    atexit.register(server.__exit__)
    return server


@functools.cache
def _lasting():
    return shared_server().database()


def emptied():
    """The URL of a database with no archive in it. That is quicker than a new one."""
    others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
    sql(_lasting(), f"{others} AND pid != pg_backend_pid(); DROP SCHEMA IF EXISTS stepwell CASCADE")
    return _lasting()


class Distant:
    """A way to `url` on which every answer comes `late` seconds late."""

    def __init__(self, url):
        self.late, self._port = 0, urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=self._listener.accept()[:1], daemon=True).start()

    def _carry(self, client):
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            asked = False
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(2**20)):
                    return
                if source is server and asked:
                    time.sleep(self.late)
                asked = source is client
                (server if asked else client).sendall(data)
