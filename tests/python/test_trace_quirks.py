"""An H100 recording, rewritten as other profilers and programs would have it."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import FIXTURES, as_json

ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")


def traced(folder, name, change, *flags):
    """The recording's result, and that of its changed events."""
    path = FIXTURES / f"torch-{name}.json.gz"
    whole = json.loads(gzip.decompress(path.read_bytes()))
    whole["traceEvents"] = [new for event in whole["traceEvents"] for new in change(event)]
    (folder / "t.json").write_text(json.dumps(whole))
    return (as_json("trace", each, *flags) for each in (path, folder / "t.json"))


@pytest.mark.parametrize(("offset", "word"), [(-1500, "behind"), (300, "ahead of")])
def test_a_device_clock_that_is_off_changes_no_finding(tmp_path, offset, word):
    clean, skewed = traced(
        tmp_path,
        "item",
        lambda event: [event | {"ts": event["ts"] + offset * (event["cat"] in ON_DEVICE)}],
    )
    (expected,), (found,) = clean["findings"], skewed["findings"]
    assert found["saving_us"] == pytest.approx(expected["saving_us"], rel=0.02)
    assert skewed["devices"][0]["busy_us"] == pytest.approx(clean["devices"][0]["busy_us"], abs=1)
    assert [word in note for note in skewed["notes"] if "clock" in note] == [True]
    assert not any("clock" in note for note in clean["notes"])


def test_calls_whose_threads_have_other_numbers_still_name_the_data_loader(tmp_path):
    clean, renumbered = traced(
        tmp_path,
        "workers",
        lambda event: [event | {"tid": -event["tid"]} if "cuda" in event["cat"] else event],
    )
    assert "DataLoader" in renumbered["findings"][0]["ranges"][0]
    assert [each["ranges"] for each in renumbered["findings"]] == [
        each["ranges"] for each in clean["findings"]
    ]


@pytest.mark.parametrize("flags", [("--range", "ProfilerStep"), ("--by-range",)])
def test_a_backward_pass_with_ranges_of_its_own_belongs_to_its_step(tmp_path, flags):
    def compiled(event):
        inner = event | {"cat": "user_annotation", "name": "## Call CompiledFxGraph"}
        return [event, inner] if event["name"].startswith("autograd::engine") else [event]

    clean, changed = traced(tmp_path, "graph", compiled, *flags)
    assert [each["busy_us"] for each in changed["devices"]] == pytest.approx(
        [each["busy_us"] for each in clean["devices"]]
    )


@pytest.mark.parametrize("times", ["start = 0", "start = 0, end = 0", "start = -1.7e18"])
def test_an_untimed_record_is_dropped_where_the_clock_starts_with_the_profile(tmp_path, times):
    clean, table = FIXTURES / "single_stream.sqlite", "CUPTI_ACTIVITY_KIND_KERNEL"
    path = shutil.copy(clean, tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            f"UPDATE {table} SET {times} WHERE start = (SELECT min(start) FROM {table})"
        )
    result = as_json("trace", path)
    assert result["devices"][0]["span_us"] == as_json("trace", clean)["devices"][0]["span_us"]
    assert "Dropped 1 GPU record" in result["notes"][-1]


@pytest.mark.parametrize("spelling", [float, str])
def test_whole_numbers_may_have_a_point_or_be_text(tmp_path, spelling):
    def respelled(event):
        details = event["args"].items()
        return [event | {"args": {key: spelling(x) for key, x in details if isinstance(x, int)}}]

    clean, changed = traced(tmp_path, "pinning", respelled)
    assert changed == clean


@pytest.mark.parametrize(
    ("cell", "changed", "note"),
    [("Pageable", "Unknown", "taken as pinned: 16."), ("8.389", "n/a", "when pinned: 8.")],
)
def test_a_csv_says_which_copies_lack_their_memory_or_size(tmp_path, cell, changed, note):
    clean = FIXTURES / "profiles" / "clean-cells.csv"
    (tmp_path / "t.csv").write_text(clean.read_text().replace(cell, changed))
    before, after = (as_json("trace", each)["notes"] for each in (clean, tmp_path / "t.csv"))
    (added,) = set(after) - set(before)
    assert added.endswith(note)


@pytest.mark.parametrize(("queries", "is_noted"), [(3, False), (500, True)])
def test_queries_whose_calls_were_skipped_get_a_note(tmp_path, queries, is_noted):
    path, table = shutil.copy(FIXTURES / "idle_gaps.sqlite", tmp_path), "SYNCHRONIZATION"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE CUPTI_ACTIVITY_KIND_{table} (correlationId, streamId)")
        database.executemany(
            f"INSERT INTO CUPTI_ACTIVITY_KIND_{table} VALUES (?, 13)",
            [[10**6 + index] for index in range(queries)],
        )
    notes = as_json("trace", path)["notes"]
    assert any("--cuda-trace-all-apis" in note for note in notes) == is_noted
