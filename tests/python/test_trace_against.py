"""`--against`. Times are in µs."""

import json
import random

import pytest
from simulated_program import Program, training
from support import FIXTURES, as_json, streamlap

from streamlap.trace.against import outcome
from streamlap.trace.analysis import analyse
from streamlap.trace.read import read_profile
from streamlap.trace.steps import sides_of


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


def test_one_step_that_doubled_is_shown_and_leaves_the_result_undecided(tmp_path):
    _, device = against(tmp_path, training(), training(slow_step=2), status=4)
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


def cases(name, suffix):
    new, base = (FIXTURES / "profiles" / f"{name}.{side}.{suffix}" for side in ("new", "base"))
    return "trace", new, "--against", base


@pytest.mark.parametrize("flags", [(), ("--range", "ProfilerStep"), ("--by-range",)])
def test_a_single_step_includes_the_wait_for_its_input(flags):
    result = as_json(*cases("slower-loader", "json"), *flags, status=1)
    (device,) = result["devices"]
    assert (result["result"], result["passed"]) == ("FAIL", False)
    assert (device["base_us"], device["new_us"]) == pytest.approx((11_000, 40_000), abs=25)
    (place,) = device["idle_in"]
    assert "DataLoader" in place["name"]
    assert place["new_us"] - place["base_us"] == pytest.approx(29_000)


def test_instances_of_one_template_are_told_apart():
    (device,) = as_json(*cases("twin-kernels", "sqlite"), status=1)["devices"]
    assert changes(device["kernels"], "name") == {
        "void cutlass::Kernel2<gemm_nn>(P)": 1500,
        "void cutlass::Kernel2<gemm_tn>(P)": -1000,
    }


def test_long_names_that_differ_only_at_their_end_stay_apart_and_show_it(tmp_path):
    def program(first, second):
        program = Program()
        for variant, length in (("sine", first), ("tangent", second)):
            program.launch(f"void apply<{'Layout<4>, ' * 80}{variant}>(float*)", length)
        return program

    text, device = against(tmp_path, program(1000, 3000), program(3000, 2000), status=1)
    assert list(changes(device["kernels"], "name").values()) == [2000, -1000]
    assert "sine" in text
    assert "tangent" in text
    assert max(map(len, text.splitlines())) <= 120


def steps(lengths, where="kernel", name="step"):
    program = Program()
    for number, length in enumerate(lengths):
        extra = {where: length - 1000}
        program.work(extra.get("between", 0))
        with program.range(f"{name} {number}"):
            program.work(extra.get("before", 0))
            program.launch("kernel", 1000 + extra.get("kernel", 0))
            program.wait()
            program.work(extra.get("after", 0))
    return program


@pytest.mark.parametrize("name", ["step", "decode"])
@pytest.mark.parametrize("where", ["before", "kernel", "after"])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_steps_that_are_twice_as_slow_never_pass(tmp_path, count, where, name):
    paths = [
        steps([length] * count, where, name).write(tmp_path / f"{length}.json")
        for length in (8000, 4000)
    ]
    result = as_json("trace", paths[0], "--against", paths[1], status=None)["result"]
    assert result == "FAIL" or (result, count, name) == ("UNDECIDED", 1, "decode")


@pytest.mark.parametrize("slow", [0, 17, 39])
def test_one_doubled_step_among_many_does_not_pass(tmp_path, slow):
    lengths = [8100 if step == slow else 4000 for step in range(40)]
    text, _ = against(tmp_path, steps([4000] * 40), steps(lengths), status=4)
    assert "one step takes 8.1" in text
    assert "more steps" in text


def test_a_step_that_is_slow_by_design_may_move(tmp_path):
    against(tmp_path, steps([9000, 2000, 2000] * 3), steps([2000, 2000, 9000] * 3), status=0)


def test_noisy_steps_of_one_program_seldom_fail_and_doubled_ones_never_pass(tmp_path):
    chance = random.Random(1)

    def sides(scale):
        lengths = [
            round(scale * chance.lognormvariate(9, 0.15)) for _ in range(chance.choice([3, 5]))
        ]
        profile = read_profile(steps(lengths).write(tmp_path / "t.json"))
        return sides_of(profile, analyse(profile))

    usual, doubled = [sides(1) for _ in range(16)], [sides(2) for _ in range(3)]
    unchanged = [outcome(a, b, 0.05).result for a in usual for b in usual if a is not b]
    assert unchanged.count("FAIL") <= 0.02 * len(unchanged)
    assert "PASS" not in [outcome(a, b, 0.05).result for a in usual for b in doubled]


def test_a_row_that_the_new_profile_lacks_was_not_measured(tmp_path):
    text, _ = against(tmp_path, training(steps=4), training(steps=3), "--by-range", status=4)
    assert "only the base profile has it: ProfilerStep#3" in text
    against(tmp_path, training(steps=3), training(steps=4), "--by-range", status=0)


@pytest.mark.parametrize("name", ["suite.sqlite", "torch-workers.json.gz", "pageable_copy.csv"])
def test_a_recording_passes_against_itself(name):
    flags = ["--by-range"] * (name == "suite.sqlite")
    result = as_json(
        "trace", FIXTURES / name, "--against", FIXTURES / name, "--threshold", "0", *flags
    )
    assert {each["change"] for each in result["devices"]} == {0}
