"""Kill a process during a gallery's migration, upgrade, restore or key rotation, and check what remains.

Usage: python benchmarks/kills.py [--kills 200] [--seed 0] [--postgresql URL]

Each trial starts from the stored gallery of format 1. A forked process is terminated, with no cleanup, up to
3 ms after a random one of its SQL statements and commits. The database at URL must have no tables.
"""

import argparse
import itertools
import os
import random
import shutil
import signal
import sqlite3
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import sqlalchemy

import veinkit
from veinkit.gallery.events import Event
from veinkit.gallery.storage import encryption_keys
from veinkit.gallery.storage.database import open_database
from veinkit.gallery.storage.schema_version import migrate_schema

STORED_DIRECTORY = Path(__file__).parents[1] / "tests/gallery/stored"
FORMAT_1_PATH = STORED_DIRECTORY / "gallery-1.db"
PROBE_PATH = STORED_DIRECTORY / "ana.png"
MAX_KILL_DELAY_SECONDS = 0.003


def open_gallery(location: str) -> veinkit.Gallery:
    """Open the gallery at `location` without worker threads, which a forked process would lack."""
    return veinkit.Gallery.open(location, threads=1)


def run_migration(location: str) -> None:
    """Open the gallery at `location`, which migrates it."""
    open_gallery(location).close()


def run_upgrade(location: str) -> None:
    """Upgrade the gallery at `location`, and move a finger to the new model."""
    with open_gallery(location) as gallery:
        gallery.upgrade()
        gallery.identify(PROBE_PATH)


def run_restore(location: str) -> None:
    """Restore the backup of format 1 over the gallery at `location`."""
    backup_path = shutil.copy(FORMAT_1_PATH, encryption_keys.get_key_path().with_name("backup.db"))
    veinkit.Gallery.restore(backup_path, location, replace=True).close()


def run_key_rotation(location: str) -> None:
    """Rotate the key of the gallery at `location`."""
    with open_gallery(location) as gallery:
        gallery.rekey()


OPERATIONS = {
    "migration": run_migration,
    "upgrade": run_upgrade,
    "restore": run_restore,
    "rekey": run_key_rotation,
}


@contextmanager
def create_format_1_gallery(url: str | None) -> Iterator[str]:
    """Yield the location of a copy of the stored gallery, at `url` or in a file, with its own key file."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(encryption_keys, "user_config_path", return_value=Path(directory)),
    ):
        Path(shutil.copy(STORED_DIRECTORY / "key.txt", encryption_keys.get_key_path())).chmod(0o600)
        path = shutil.copy(FORMAT_1_PATH, f"{directory}/gallery.db")
        if url is None:
            yield path
            return
        tables = sqlalchemy.MetaData()
        with closing(open_database(url)) as database:
            with database.write_transaction() as connection, closing(sqlite3.connect(path)) as source:
                if sqlalchemy.inspect(connection).get_table_names():
                    raise SystemExit("the PostgreSQL database must have no tables.")
                migrate_schema(connection, "1")
                tables.reflect(connection)
                for name, table in tables.tables.items():
                    # The server assigns the event ids, so that its sequence advances.
                    columns = [column.name for column in table.columns if str(column) != "veinkit_events.id"]
                    rows = source.execute(f"SELECT {', '.join(columns)} FROM {name}").fetchall()
                    if rows and name != "veinkit_version":
                        connection.execute(
                            table.insert(), [dict(zip(columns, row, strict=True)) for row in rows]
                        )
            try:
                yield url
            finally:
                with database.write_transaction() as connection:
                    tables.reflect(connection)
                    tables.drop_all(connection)


def read_contents(location: str) -> tuple[object, list[Event]]:
    """Check that the gallery at `location` matches. Return its subjects and API keys, and its events."""
    with open_gallery(location) as gallery:
        with gallery.store.read_transaction() as repository:
            repository.check_integrity()
        contents = (gallery.describe(), gallery.api_keys.list_all())
        events = gallery.events()
        template = veinkit.Template.from_bytes((STORED_DIRECTORY / "ana-1.template").read_bytes())
        assert gallery.identify(template).subject == "ana"
        assert gallery.status().key == str(encryption_keys.get_key_path())
    return contents, events


def prepare_gallery(operation_name: str, location: str) -> None:
    """Make the changes at `location` that the operation `operation_name` must preserve."""
    if operation_name != "migration":
        with open_gallery(location) as gallery:
            gallery.delete("Zoë")
            gallery.api_keys.revoke("door")
            gallery.update_subject("ana", display_name="Ana Silva")
            if operation_name == "restore":
                gallery.rekey()


@contextmanager
def observe_steps(on_step: Callable[[], object]) -> Iterator[None]:
    """Call `on_step` before each SQL statement and each commit in the block."""

    def listener(*_: object) -> None:
        on_step()

    for name in ("before_cursor_execute", "commit"):
        sqlalchemy.event.listen(sqlalchemy.Engine, name, listener)
    try:
        yield
    finally:
        for name in ("before_cursor_execute", "commit"):
            sqlalchemy.event.remove(sqlalchemy.Engine, name, listener)


def run_until_killed(operation: Callable[[str], None], location: str, kill_step: int, delay: float) -> bool:
    """Run `operation` on `location` in a process that dies `delay` seconds after `kill_step`.

    Returns:
        False if the operation ended first.
    """
    process_id = os.fork()
    if process_id == 0:
        steps = itertools.count()
        # The default action of SIGALRM ends the process as abruptly as SIGKILL.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        try:
            with observe_steps(
                lambda: next(steps) == kill_step and signal.setitimer(signal.ITIMER_REAL, delay)
            ):
                operation(location)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    assert exit_code in (0, -signal.SIGALRM), f"the operation failed with exit code {exit_code}"
    return exit_code != 0


def run_trials(name: str, kill_count: int, url: str | None, generator: random.Random) -> Counter[str]:
    """Kill the operation `name` `kill_count` times, at `url` and with `generator`. Count the outcomes."""
    operation = OPERATIONS[name]
    steps = itertools.count()
    with create_format_1_gallery(url) as location:
        prepare_gallery(name, location)
        with observe_steps(lambda: next(steps)):
            operation(location)
    step_count = next(steps)
    with create_format_1_gallery(url) as location:
        prepare_gallery(name, location)
        expected_contents, expected_events = read_contents(location)

    outcomes: Counter[str] = Counter()
    while outcomes.total() < kill_count:
        with create_format_1_gallery(url) as location:
            prepare_gallery(name, location)
            delay = generator.uniform(1e-6, MAX_KILL_DELAY_SECONDS)
            was_killed = run_until_killed(operation, location, generator.randrange(step_count), delay)
            is_migrated = read_version(location) != "1"
            contents, events = read_contents(location)
        assert contents == expected_contents
        assert [(event.id, event.kind, event.subject) for event in events[: len(expected_events)]] == [
            (event.id, event.kind, event.subject) for event in expected_events
        ]
        is_committed = is_migrated if name == "migration" else len(events) > len(expected_events)
        if was_killed:
            outcomes["after a commit" if is_committed else "before the commit"] += 1
    return outcomes


def read_version(location: str) -> str:
    """Return the schema version at `location`, without migrating it."""
    with closing(open_database(location)) as database, database.read_transaction() as connection:
        return connection.scalar(sqlalchemy.text("SELECT version_num FROM veinkit_version"))


def main() -> None:
    """Run the trials, and print their outcomes. An assertion fails if a gallery has lost anything."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--postgresql", metavar="URL")
    arguments = parser.parse_args()
    os.environ.pop(encryption_keys.KEY_VARIABLE, None)
    generator = random.Random(arguments.seed)
    for name in OPERATIONS:
        outcomes = run_trials(name, arguments.kills // len(OPERATIONS), arguments.postgresql, generator)
        print(f"{name}: nothing lost in {outcomes.total()} kills: {dict(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
