"""`--range` and `--by-range`."""

import pytest
from simulated_program import Program, training
from support import streamlap

from streamlap.trace import selection


def test_a_range_follows_its_launches_to_work_that_runs_after_it(tmp_path):
    program = training()
    assert program.trace(tmp_path, "--range", "forw")["devices"][0]["busy_us"] == 4000
    output = streamlap("trace", tmp_path / "program.json", "--range", "absent", status=2)
    assert "commonest are: enumerate(DataLoader)#next, forward" in output


def test_a_range_that_launches_nothing_itself_takes_its_helpers_work(tmp_path):
    assert training().trace(tmp_path, "--range", "backward")["devices"][0]["busy_us"] == 8000


def test_a_step_by_itself_tells_of_the_wait_for_its_input(tmp_path):
    steps = training(loader=9000).trace(tmp_path, "--by-range")["devices"]
    assert [step["lead_in_us"] for step in steps] == pytest.approx([9010] * 4, abs=5)
    assert all("with the host in enumerate(DataLoader)" in step["summary"] for step in steps)
    assert "leaves out" not in training().trace(tmp_path, "--by-range")["devices"][1]["summary"]


@pytest.mark.parametrize(("stream", "has_own_range"), [(14, False), (13, True)])
def test_an_unrelated_threads_work_is_reported_and_is_not_idle(tmp_path, stream, has_own_range):
    program = Program()
    with program.range("mine"):
        program.launch("first", 1000)
        with program.on_thread(2):
            if has_own_range:
                with program.range("theirs"):
                    program.launch("other", 5000, stream)
            else:
                program.launch("other", 5000, stream)
        program.launch("second", 1000)
    result = program.trace(tmp_path, "--range", "mine")
    (device,) = result["devices"]
    assert (device["busy_us"], device["left_out_us"], device["idle_us"]) == (2000, 5000, 2)
    assert result["findings"] == []
    assert any("Left out" in note and "1 operation of 5 ms" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("name", "rows"), [("request {}", ["request #"]), ("job{}x", ["(4 other names)"])]
)
def test_many_range_names_are_summarised(tmp_path, monkeypatch, name, rows):
    monkeypatch.setattr(selection, "MOST_ROWS", 5)
    monkeypatch.setattr(selection, "_SUMMARISED_ROWS", 2)
    program = Program()
    for number in range(6):
        with program.range(name.format(number)):
            program.launch("kernel", 100 + number)
    result = program.trace(tmp_path, "--by-range")
    assert [row["range"] for row in result["devices"]][:1] == rows
    assert sum(row["busy_us"] for row in result["devices"]) == 615
    assert any("6 range names are summarised" in note for note in result["notes"])
