"""Saved state, and refusals that leave it untouched, for both methods."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slice_miqp import ChangeTracker, InputError, MultiplicativeWeights

# Written by release 0.1.0 from the first rows of `formula_rows`, then compressed.
# Never regenerate them.
VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2 = Path(__file__).parent / "version_2"  # likewise, by the release after it
VERSION_3 = Path(__file__).parent / "version_3"  # from `held_rows`
VERSION_4 = Path(__file__).parent / "version_4"  # from `jumping_rows`
VERSION_5 = Path(__file__).parent / "version_5"  # likewise


def formula_rows(n=1000):
    """Rows that no library's generator decides: 'a' follows 'b', and from row 400 'c' does too."""
    state, draws = 1, []
    for _ in range(n * 3 * 4):
        state = state * 48271 % (2**31 - 1)
        draws.append(state / 2**31 - 0.5)
    rows = np.reshape(draws, (n, 3, 4)).sum(axis=2)
    rows[:, 0] += rows[:, 1]
    rows[400:, 2] += 2 * rows[400:, 1]
    return pd.DataFrame(rows, [f"day {t}" for t in range(n)], ["a", "b", "c"])


def held_rows():
    """The same, with every second reading held and a flag beside them."""
    rows = formula_rows().iloc[np.arange(1000) // 2 * 2]
    return rows.assign(flag=1.0 * (formula_rows().c.to_numpy() > 1))


def jumping_rows():
    """The same, with a jump in the level of 'a' at row 340."""
    rows = formula_rows()
    rows.iloc[340:, 0] += 4
    return rows


def started(kind):
    if kind is ChangeTracker:
        return (tracker := ChangeTracker()), tracker.update
    return (learner := MultiplicativeWeights(2, 0.4)), learner.partial_fit


def contents(path):
    with np.load(path, allow_pickle=False) as arrays:
        return {name: arrays[name].tobytes() for name in arrays}


both = pytest.mark.parametrize("kind", [ChangeTracker, MultiplicativeWeights])


@pytest.mark.parametrize("seen", [10, 350, 550, 800])
def test_version_1_trackers_resume(seen):
    tracker = ChangeTracker.load(VERSION_1 / f"tracker_{seen}.npz")
    assert tracker.n_rows == seen
    tracker.update(formula_rows()[seen:])
    (change,) = tracker.changes
    assert (change.row, change.start_label, change.pair) == (442, "day 397", ("b", "c"))
    assert change.added == (("b", "c"),)


@pytest.mark.parametrize("seen", [10, 350])
def test_version_1_learners_resume(seen):
    learner = MultiplicativeWeights.load(VERSION_1 / f"learner_{seen}.npz")
    learner.partial_fit(formula_rows()[seen:])
    whole = MultiplicativeWeights(2, 0.4, half_life=100).fit(formula_rows())
    np.testing.assert_allclose(learner.weights_, whole.weights_, atol=1e-6)
    assert learner.graph_.edges == [("a", "b"), ("b", "c")]


@both
@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ([[1, 2, 3], [1, 2]], "row 351 has 2 cells"),
        ([1, 2, 3, 4], "row 350 has 4 cells"),
        (np.ones((5, 2)), "row 350 has 2 cells"),
        ([[1, 2, 3], [1, np.inf, 3]], "column 'b', row 351 is infinite"),
        ([[1, 2, 3], [1, 2, "high"]], "column 'c', row 351 holds 'high'"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "c", "b"]), "row 350 has column 'c' where 'b'"),
    ],
)
def test_a_bad_row_is_refused_by_number_and_changes_nothing(tmp_path, kind, batch, words):
    method, update = started(kind)
    update(formula_rows(350))
    method.save(tmp_path / "before")
    with pytest.raises(InputError, match=words):
        update(batch)
    method.save(tmp_path / "after")
    assert contents(tmp_path / "before") == contents(tmp_path / "after")


def rewrite(path, header=None, **changed):
    with np.load(path) as file:
        arrays = dict(file)
    text = json.dumps(json.loads(arrays["header"].tobytes()) | (header or {}))
    np.savez(path, **arrays | changed | {"header": np.frombuffer(text.encode(), np.uint8)})


@both
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "cannot read"),
        (lambda path: path.write_bytes(b""), "not a usable"),
        (lambda path: path.write_bytes(path.read_bytes()[:2000]), "not a usable"),
        (lambda path: rewrite(path, {"version": 6}), "format version 6"),
        (lambda path: rewrite(path, {"format": "slice_miqp other"}), "holds a slice_miqp other"),
        (lambda path: rewrite(path, screen_columns=np.zeros((1, 19))), "shape"),
        (lambda path: rewrite(path, screen_columns=np.array([{}])), "allow_pickle"),
    ],
)
def test_an_unusable_file_is_refused(tmp_path, kind, damage, words):
    method, update = started(kind)
    update(formula_rows(350))
    method.save(path := tmp_path / "state.npz")
    damage(path)
    with pytest.raises(InputError, match=words):
        kind.load(path)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_flipped_bit_gives_a_refusal_or_the_same_state(tmp_path, compressed):
    path, again = tmp_path / "state.npz", tmp_path / "again.npz"
    MultiplicativeWeights(2, 0.4).fit(formula_rows(50)).save(path)
    expected = contents(path)
    if compressed:
        with np.load(path) as arrays:
            np.savez_compressed(path, **dict(arrays))
    whole, rng, refusals = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for place in rng.choice(len(whole), 600):
        flipped = whole.copy()
        flipped[place] ^= 1 << rng.integers(8)
        flipped.tofile(path)
        try:
            MultiplicativeWeights.load(path).save(again)
            assert contents(again) == expected
        except InputError as error:
            assert str(path) in str(error)
            refusals += 1
    assert refusals > 400


@pytest.mark.parametrize("seen", [10, 350])
def test_version_1_trackers_tell_their_stream_by_its_last_row(seen):
    tracker, rows = ChangeTracker.load(VERSION_1 / f"tracker_{seen}.npz"), formula_rows()
    assert next(tracker.skip_seen([rows])).equals(rows[seen:])
    with pytest.raises(InputError, match="another stream"):
        next(tracker.skip_seen([rows[1:]]))


def test_version_2_resumes():
    rows = formula_rows()
    tracker = ChangeTracker.load(VERSION_2 / "tracker_550.npz")
    learner = MultiplicativeWeights.load(VERSION_2 / "learner_350.npz")
    tracker.update(next(tracker.skip_seen([rows])))
    assert tracker.changes == ChangeTracker().update(rows)
    assert learner.partial_fit(rows[350:]).graph_.edges == [("a", "b"), ("b", "c")]


def test_version_3_resumes():
    tracker, whole = ChangeTracker.load(VERSION_3 / "tracker_351.npz"), ChangeTracker()
    tracker.update(next(tracker.skip_seen([held_rows()])))
    assert tracker.changes == whole.update(held_rows()) != []


@pytest.mark.parametrize("folder", [VERSION_4, VERSION_5])
def test_versions_4_and_5_resume(folder):
    tracker, whole = ChangeTracker.load(folder / "tracker_357.npz"), ChangeTracker()
    tracker.update(next(tracker.skip_seen([jumping_rows()])))
    assert tracker.changes == whole.update(jumping_rows()) != []


def test_older_experts_keep_their_wealth():
    tracker, whole = ChangeTracker.load(VERSION_3 / "tracker_351.npz"), ChangeTracker()
    tracker.update(held_rows()[351:])
    whole.update(held_rows())
    found, expected = ([point[1] for point in x.evidence] for x in (tracker, whole))
    np.testing.assert_allclose(found, expected, atol=0.002)


@both
def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch, kind):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    method, update = started(kind)
    update(formula_rows(50))
    method.save(path := tmp_path / "state.npz")
    old = path.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(InputError, match="No space"):
        method.save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (old, [path])


@both
def test_tuple_labels_survive_and_others_are_refused(tmp_path, kind):
    frame, path = formula_rows(50), tmp_path / "state.npz"
    frame.columns = pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)])
    method, update = started(kind)
    update(frame)
    method.save(path)
    loaded = kind.load(path)
    assert getattr(loaded, "graph_", loaded).labels == tuple(frame.columns)
    method, update = started(kind)
    update(frame.set_axis(pd.date_range("2020", periods=3), axis=1))
    with pytest.raises(InputError, match="cannot be saved"):
        method.save(path)
