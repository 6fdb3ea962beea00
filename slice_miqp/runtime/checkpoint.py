"""Finished work, saved as it ends, so that a killed run can go on.

The file is an SQLite database, whose transactions survive a kill or a full disk. Each solve in a
run is a numbered step with a digest of its data and settings; its tasks' results are JSON.
SQLite does not notice a changed byte in a value, so each result starts with a checksum. Those of
format version 1 have none, and are checked against the data instead.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from slice_miqp.core.errors import InputError

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"SLMQ")
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE steps (step INTEGER PRIMARY KEY, digest TEXT NOT NULL);
    CREATE TABLE results (step INTEGER, task TEXT, result TEXT NOT NULL, PRIMARY KEY (step, task));
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
# Says whether a task and its saved result agree with the data. It may raise on a malformed one.
ResultCheck = Callable[[Any, Any], bool]


class Checkpoint:
    """One run's checkpoint file, created if it does not exist."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._steps = 0
        if not self.path.exists() or self.path.stat().st_size == 0:
            self._use(lambda database: database.executescript(_SCHEMA))
        if self.query("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise InputError(f"{path} is not a checkpoint; name another file")
        self._version = self.query("PRAGMA user_version")[0][0]
        if self._version > FORMAT_VERSION:
            raise InputError(f"the checkpoint {path} comes from a newer release; upgrade to use it")
        if self.path.stat().st_size % self.query("PRAGMA page_size")[0][0]:
            raise InputError(f"the checkpoint {path} is cut off; delete it to start afresh")
        if self.query("PRAGMA integrity_check(1)") != [("ok",)]:
            raise self.damaged("its tables and their index disagree")

    def begin_step(
        self, identity: tuple[Any, ...], is_finished: Callable[[Any], bool], check: ResultCheck
    ) -> "Journal":
        """Start the run's next solve, or resume it if `identity` is what it was before."""
        digest = _digest(identity)
        self._steps += 1
        self.query("INSERT OR IGNORE INTO steps VALUES (?, ?)", self._steps, digest)
        if self.query("SELECT digest FROM steps WHERE step = ?", self._steps) != [(digest,)]:
            raise InputError(
                f"the checkpoint {self.path} was made from other data or settings, or by a version "
                "that fits them differently, or is damaged; "
                "name another file, or delete it to start afresh"
            )
        if self._version < FORMAT_VERSION:
            self.query(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._version = FORMAT_VERSION
        return Journal(self, self._steps, digest, is_finished, check)

    def begin_run(self, identity: tuple[Any, ...]) -> None:
        """Start a run of many steps. Version 1 had other steps, so it goes on behind those."""
        later = "SELECT min(step) FROM steps WHERE digest = ? AND step > ?"
        if step := self.query(later, _digest(identity), self._steps)[0][0]:
            self._steps = step - 1
        elif self._version == 1:
            self._steps = self.query("SELECT count(*) FROM steps")[0][0]
        self.begin_step(identity, bool, lambda *_: False)

    def damaged(self, cause: object) -> InputError:
        """Return the refusal of a file that is not as it was written."""
        return InputError(
            f"{self.path} is cut off, damaged or not a checkpoint ({cause}); "
            "name another file, or delete it to start afresh"
        )

    def query(self, statement: str, *values: Any) -> list[Any]:
        """Run one statement as a transaction of its own."""
        return list(self._use(lambda database: database.execute(statement, values).fetchall()))

    def _use(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        try:
            with closing(sqlite3.connect(self.path)) as database, database:
                return action(database)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # Our statements are sound, so a plain error means that the schema is not ours.
            plain = getattr(error, "sqlite_errorname", None) in (None, "SQLITE_ERROR")
            if plain or not isinstance(error, sqlite3.OperationalError):
                raise self.damaged(error) from error
            raise InputError(
                f"cannot use the checkpoint {self.path}: {error}; what it already holds is kept"
            ) from error


@dataclass(frozen=True)
class Journal:
    """The saved results of one step. Arrays and tuples come back as lists."""

    checkpoint: Checkpoint
    step: int
    digest: str
    is_finished: Callable[[Any], bool]
    check: ResultCheck

    def load(self, tasks: Sequence[Any]) -> dict[int, Any]:
        """Return the saved results of `tasks`, by position. One that fails `check` is left out."""
        statement = "SELECT task, CAST(result AS BLOB) FROM results WHERE step = ?"
        saved = dict(self.checkpoint.query(statement, self.step))
        results = {}
        try:
            for k, key in enumerate(map(_key, tasks if saved else ())):
                if key not in saved:
                    continue
                checksum, _, text = saved[key].decode().partition(" ")
                if checksum == self._checksum(key, text):
                    results[k] = json.loads(text)
                # Version 1, or damage: with a checksum in front, a result is no JSON.
                elif self.check(tasks[k], result := json.loads(saved[key])):
                    results[k] = result
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise self.checkpoint.damaged("a saved result has changed") from error
        return results

    def save(self, task: Any, result: Any) -> None:
        """Store a result, unless a limit cut it short."""
        if self.is_finished(result):
            key, text = _key(task), _to_json(result)
            statement = "INSERT OR REPLACE INTO results VALUES (?, ?, ?)"
            self.checkpoint.query(statement, self.step, key, f"{self._checksum(key, text)} {text}")

    def _checksum(self, key: str, text: str) -> str:
        return _sha256(f"{self.digest} {key} {text}")


def _digest(identity: tuple[Any, ...]) -> str:
    digest = hashlib.sha256()
    for part in identity:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else repr(part).encode())
    return digest.hexdigest()


def _key(task: Any) -> str:
    return _sha256(_to_json(task))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _to_json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())
