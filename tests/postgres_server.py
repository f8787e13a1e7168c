"""A PostgreSQL server of the tests' own, on loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sql

from live_airflow import free_port


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._port, self._count = programs, folder, free_port(), 0
        self._user = None if os.geteuid() else "nobody"  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        (folder / "password").write_text("hunter2")
        self._run("initdb", "-D", "data", "-U", "me", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self):
        self._count += 1
        address = f"postgresql+psycopg://me:hunter2@127.0.0.1:{self._port}"
        engine = sql.create_engine(f"{address}/postgres", isolation_level="AUTOCOMMIT", poolclass=sql.NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE d{self._count}")
        return f"{address}/d{self._count}"

    def _run(self, name, *words):
        command = [self._programs / name, *words]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def postgres_server():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("needs PostgreSQL's initdb")
    with tempfile.TemporaryDirectory(prefix="groupcheck-postgres-") as folder:
        server = Postgres(Path(found).parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()
