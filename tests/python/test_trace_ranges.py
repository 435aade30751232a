"""`--range`, `--by-range` and `--against`."""

import json

import pytest
from simulated_program import UP, Program
from support import as_json, streamlap

from streamlap.trace import selection


def training(steps=4, loader=0, backward=2000, slow_step=None):
    program = Program(pytorch=True)
    for step in range(steps):
        with program.range(f"ProfilerStep#{step}"):
            with program.range("enumerate(DataLoader)#next"):
                program.work(loader)
            program.launch(UP, 3000 if step == slow_step else 100, 7)
            with program.range("forward"):
                program.launch("conv", 1000, 7)
            with program.range("backward"), program.on_thread(2):
                program.launch("conv_backward", backward, 7)
            program.wait(7)
    return program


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


def against(folder, base, new, *flags, status):
    paths = new.write(folder / "new.json"), "--against", base.write(folder / "base.json")
    text = streamlap("trace", *paths, *flags, status=status)
    return text, as_json("trace", *paths, *flags, status=status)["devices"][0]


def changes(rows, key):
    return {row[key]: round(row["new_us"] - row["base_us"], -1) for row in rows}


def test_a_slower_kernel_fails_and_is_named(tmp_path):
    text, device = against(tmp_path, training(), training(backward=2500), status=1)
    assert changes(device["kernels"], "name") == {"conv_backward": 500}
    assert changes(device["parts"], "part")["compute"] == 500
    assert sum(part["new_us"] for part in device["parts"]) == pytest.approx(device["new_us"])
    assert "FAIL: slower by more than 5%" in text


def test_a_slower_loader_shows_as_idle_time_with_its_cause(tmp_path):
    _, device = against(tmp_path, training(), training(steps=6, loader=4000), status=1)
    assert changes(device["parts"], "part")["idle"] == 4000
    assert changes(device["savings"], "cause")["host_work"] > 3000


def test_the_step_that_changed_is_shown(tmp_path):
    _, device = against(tmp_path, training(), training(slow_step=2), status=1)
    assert list(changes(device["steps"], "name").values()) == [0, 0, 2900, 0]
    assert device["steps"][2]["mostly"] == "uploads"


def test_more_steps_a_faster_run_and_a_change_within_the_threshold_pass(tmp_path):
    against(tmp_path, training(), training(steps=9), status=0)
    against(tmp_path, training(), training(backward=1000), status=0)
    text, _ = against(tmp_path, training(), training(backward=2500), "--threshold", "20%", status=0)
    assert "PASS" in text


def test_profiles_without_steps_are_compared_whole(tmp_path):
    base, new = Program(), Program()
    base.launch("kernel", 1000)
    new.launch("kernel", 1100)
    _, device = against(tmp_path, base, new, status=1)
    assert (device["per_step"], device["base_us"], device["new_us"]) == (False, 1000, 1100)


def test_a_comparison_of_nothing_does_not_pass(tmp_path):
    base = training().write(tmp_path / "base.json")
    new = tmp_path / "new.json"
    new.write_text(base.read_text().replace("ProfilerStep", "Other"))
    assert "no range in common" in streamlap(
        "trace", new, "--against", base, "--by-range", status=2
    )
    assert "needs --against" in streamlap("trace", new, "--threshold", "5%", status=2)
    new.write_text(json.dumps({"traceEvents": []}))
    assert "no GPU work" in streamlap("trace", new, "--against", base, status=2)
