"""The replay's findings and savings, on H100 recordings and on simulated programs."""

import csv
import random

import pytest
from record_profiles import CAUSES
from simulated_program import ALL_REDUCE, DOWN, UP, Program
from support import FIXTURES, as_json, gpu_event, host_event, write_trace

RECORDINGS = sorted([*FIXTURES.glob("*.sqlite"), *FIXTURES.glob("torch-*")])


def causes(result):
    return [finding["cause"] for finding in result["findings"]]


def span(result):
    return result["devices"][0]["span_us"]


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_the_unchanged_replay_gives_the_span_and_findings_are_ranked_by_saving(path):
    result = as_json("trace", path)
    (device,), savings = result["devices"], [each["saving_us"] for each in result["findings"]]
    assert device["replay_error"] <= 0.02
    assert savings == sorted(savings, reverse=True)
    assert 0 < device["all_fixes_us"] <= device["span_us"] - max(savings, default=0) * 0.98


@pytest.mark.parametrize(
    "cause", ["host_work", "slow_call", "held_on_device", "streams_in_turn", "page_faults"]
)
def test_the_top_saving_is_what_the_h100_gained_from_that_fix(cause):
    with (FIXTURES / "fixed_programs.csv").open() as file:
        measured = {
            (row["set"], row["program"]): row["measured_us"] for row in csv.DictReader(file)
        }
    result = as_json("trace", FIXTURES / f"{cause}.sqlite")
    assert span(result) - result["findings"][0]["saving_us"] == pytest.approx(
        int(measured["fitted", f"cuda/{CAUSES[cause]}"]), rel=0.08
    )


@pytest.mark.parametrize(
    ("name", "cause", "place", "advice"),
    [
        ("workers", "host_work", "_SingleProcessDataLoaderIter", "num_workers"),
        ("pinning", "pageable_copy", "aten::to", "pin_memory"),
        ("non-blocking", "synchronous_copy", "aten::to", "non_blocking"),
        ("item", "blocking_call", "aten::item", ".item()"),
        ("side-stream", "single_stream", "aten::to", "side stream"),
        ("graph", "small_chunks", "AddmmBackward0", "CUDA graph"),
    ],
)
def test_a_training_loop_is_told_its_fault_in_pytorchs_terms(name, cause, place, advice):
    first = as_json("trace", FIXTURES / f"torch-{name}.json.gz")["findings"][0]
    assert first["cause"] == cause
    assert place in first["ranges"][0]
    assert advice in first["advice"]


def pipeline(fault, seed):
    """Random stages, with a fault or none."""
    chance = random.Random(seed)
    stages = {name: chance.randrange(400, 900) for name in (UP, "kernel", DOWN)}
    pause = chance.randrange(1200, 3000)
    program = Program(one_connection=fault == "streams_in_turn")
    for chunk in range(chance.randrange(10, 30)):
        stream = 13 if fault == "single_stream" else 13 + chunk % 4
        with program.range(f"read {chunk}"):
            program.work(pause * (fault == "host_work"))
        program.work(pause * (fault == "idle_gaps"))
        if fault == "slow_call":
            program.call("cudaMallocHost", pause)
        for name, length in stages.items():
            held = 4 * pause * (fault == "held_on_device" and name == UP and chunk == 5)
            program.launch(name, length, stream, held=held)
        if fault == "blocking_call":
            program.wait(stream)
    program.wait()
    return program


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "fault",
    [
        "single_stream",
        "streams_in_turn",
        "blocking_call",
        "host_work",
        "idle_gaps",
        "slow_call",
        "held_on_device",
    ],
)
def test_one_fault_is_one_finding_and_saves_what_mending_it_does(tmp_path, fault, seed):
    before, after = (pipeline(each, seed).trace(tmp_path) for each in (fault, None))
    assert (causes(before), causes(after)) == ([fault], [])
    assert span(before) - before["findings"][0]["saving_us"] == pytest.approx(span(after), rel=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_any_program_replays_to_its_span_and_no_fix_beats_the_bound(tmp_path, seed):
    chance, program = random.Random(seed), Program(pytorch=seed % 2 == 1)
    for _ in range(120):
        stream, other = chance.sample([7, 13, 14], 2)
        with program.on_thread(chance.choice([1, 1, 2])):
            name = chance.choice([UP, DOWN, ALL_REDUCE, "a", "b", "c"])
            program.launch(name, chance.choice([0, 2, 30, 400]), stream)
            if (luck := chance.random()) < 0.1:
                program.wait(chance.choice([None, stream]))
            elif luck < 0.2:
                program.order(stream, other)
            elif luck < 0.3:
                program.work(chance.randrange(600))
    (device,) = program.trace(tmp_path)["devices"]
    assert device["replay_error"] <= 0.02
    compute = device["kernel_busy_us"] - device["exposed_collective_us"]
    assert device["all_fixes_us"] >= max(device["h2d_busy_us"], device["d2h_busy_us"], compute / 2)


def test_a_fix_that_gains_nothing_is_no_finding(tmp_path):
    program = Program()
    for _ in range(10):
        program.launch(UP, 5)
        program.launch("kernel", 5000)
        program.wait(13)
    assert causes(program.trace(tmp_path)) == []


def test_two_causes_that_hide_each_other_are_both_found(tmp_path):
    program = Program(pytorch=True)
    for _ in range(10):
        program.launch(UP, 1000, 7)
        program.wait(7)
        program.launch("kernel", 1000, 7)
    result = program.trace(tmp_path)
    assert sorted(causes(result)) == ["single_stream", "synchronous_copy"]
    assert all(
        each["saving_us"] < 500 < each["saving_with_others_us"] for each in result["findings"]
    )
    assert result["devices"][0]["all_fixes_us"] == pytest.approx(11_000, rel=0.01)


def test_stages_in_turn_on_the_null_stream_are_one_finding_and_serial(tmp_path):
    program = Program()
    for name, length in ((UP, 14_000), ("kernel", 12_000), (DOWN, 11_000)):
        program.launch(name, length, 7)
    result = program.trace(tmp_path)
    assert (causes(result), result["devices"][0]["limit"]) == (["single_stream"], "serial")


def test_streams_that_events_order_are_not_said_to_run_in_turn(tmp_path):
    program = Program()
    for chunk in range(12):
        program.order(13 + (chunk + 1) % 2, 13 + chunk % 2)
        for name in (UP, "kernel", DOWN):
            program.launch(name, 500, 13 + chunk % 2)
    assert causes(program.trace(tmp_path)) == []


@pytest.mark.parametrize(("overlapped", "expected"), [(False, ["exposed_collective"]), (True, [])])
def test_a_collective_beside_the_backward_pass_is_not_exposed(tmp_path, overlapped, expected):
    program = Program(pytorch=True)
    for _ in range(20):
        program.launch("backward", 1000, 7)
        program.order(7, 20)
        program.launch(ALL_REDUCE, 800, 20)
        if not overlapped:
            program.order(20, 7)
    result = program.trace(tmp_path)
    (device,) = result["devices"]
    assert causes(result) == expected
    assert device["collective_us"] == 16_000
    assert device["exposed_collective_us"] == pytest.approx(800 if overlapped else 16_000, abs=30)
    assert device["all_fixes_us"] == pytest.approx(20_800, rel=0.01)


@pytest.mark.parametrize(
    ("ranges", "named", "advice"),
    [
        ({"tokenize": "user_annotation"}, "tokenize", "another thread"),
        (
            {"torch/nn/module.py(1): call": "python_function", "a.py(3): mix": "python_function"},
            "a.py(3): mix",
            "another thread",
        ),
        (
            {
                "load": "user_annotation",
                "enumerate(DataLoader)#_MultiProcessing": "user_annotation",
            },
            "enumerate(DataLoader)#_MultiProcessing",
            "prefetch_factor",
        ),
    ],
)
def test_host_work_is_named_by_the_most_telling_range(tmp_path, ranges, named, advice):
    program = Program(pytorch=True)
    for _ in range(4):
        program.launch("kernel", 500, 7)
        for name, category in ranges.items():
            program.events.append(host_event(name, program.now, 3000, category=category))
            program.work(1)
        program.work(3000)
    (finding,) = program.trace(tmp_path)["findings"]
    assert (finding["cause"], finding["ranges"][0]) == ("host_work", named)
    assert advice in finding["advice"]


def test_a_launch_that_waited_for_another_threads_allocation_names_it(tmp_path):
    program = Program()
    program.launch("kernel", 500)
    program.events.append(host_event("cudaHostAlloc", program.now - 2, 9000, thread=5))
    program.launch("kernel", 500, call_length=9000)
    (finding,) = program.trace(tmp_path)["findings"]
    assert "Another thread was in cudaHostAlloc x1" in finding["evidence"]


def test_holes_in_a_graph_promise_no_saving(tmp_path):
    events = [host_event("cudaGraphLaunch", 10, 20, 1)]
    events += [gpu_event("kernel", "k", 40 + 3000 * node, 100, 7, 1) for node in range(5)]
    (finding,) = as_json("trace", write_trace(tmp_path / "t.json", events))["findings"]
    assert (finding["cause"], finding["saving_us"]) == ("held_on_device", 0)
    assert "partly recorded" in finding["evidence"]


def test_a_profile_without_calls_says_what_was_assumed():
    result = as_json("trace", FIXTURES / "pageable_copy.csv")
    assert any("The replay assumes" in note for note in result["notes"])
    assert result["findings"][0]["assumes"].startswith("Assumes that pinned copies run at")
    assert result["devices"][0]["replay_error"] <= 0.02


def test_a_prefetch_belongs_to_its_range_and_is_no_page_fault():
    result = as_json("trace", FIXTURES / "prefetched.sqlite", "--range", "pipeline")
    (device,) = result["devices"]
    assert (device["migration_us"], device["left_out_us"], result["findings"]) == (0, 0, [])
    assert device["h2d_busy_us"] > 0


@pytest.mark.parametrize("handover", [0, 30, 80])
@pytest.mark.parametrize("has_calls", [True, False])
@pytest.mark.parametrize("by_stage", [True, False])
def test_streams_in_turn_are_found_in_any_order_of_issue(tmp_path, by_stage, has_calls, handover):
    program = Program(one_connection=True)
    steps = [
        (stage, stream)
        for stage in ((UP, 5000), ("kernel", 4000), (DOWN, 3000))
        for stream in range(13, 17)
    ]
    for stage, stream in steps if by_stage else sorted(steps, key=lambda step: step[1]):
        program.launch(*stage, stream, held=handover)
    program.events = [each for each in program.events if has_calls or "cuda" not in each["cat"]]
    result = program.trace(tmp_path)
    assert (causes(result)[0], result["devices"][0]["limit"]) == ("streams_in_turn", "serial")
    assert result["findings"][0]["saving_us"] == pytest.approx(21_000, rel=0.03)


@pytest.mark.parametrize("kernel", [160, 12_000])
@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize("waits", [True, False])
def test_one_chunk_is_predicted_to_gain_what_sixteen_do(tmp_path, waits, inputs, kernel):
    def run(chunks, waits):
        program = Program()
        for chunk in range(chunks):
            for stage in ([(UP, 16_000 // inputs)] * inputs, [("k", kernel)], [(DOWN, 8000)]):
                for name, length in stage:
                    program.launch(name, length // chunks, 13 + chunk % 4)
                if waits:
                    program.wait()
        return program.trace(tmp_path)

    before, after = run(1, waits), run(16, False)
    (finding,) = before["findings"]
    assert finding["cause"] == "single_stream"
    assert ("not between the stages" in finding["advice"]) == waits
    assert span(before) - finding["saving_us"] == pytest.approx(span(after), rel=0.02)


@pytest.mark.parametrize("query", ["cudaStreamQuery", "cudaEventQuery"])
def test_a_loop_of_queries_is_a_wait(tmp_path, query):
    def run(wait):
        program = Program()
        for chunk in range(8):
            for name in (UP, "kernel", DOWN):
                program.launch(name, 300, 13 + chunk % 4)
            wait(program)
        (finding,) = program.trace(tmp_path)["findings"]
        return finding

    polling, waiting = run(lambda program: program.poll(query)), run(Program.wait)
    assert polling["cause"] == "blocking_call"
    assert polling["calls"][0].startswith(f"{query} in a loop x7")
    assert polling["saving_us"] == pytest.approx(waiting["saving_us"], rel=0.02)


def test_a_gap_is_shared_out_among_what_the_host_did_in_it(tmp_path):
    program = Program(pytorch=True)
    program.launch("kernel", 10, 7)
    for _ in range(4):
        for name, length in (("sort", 3000), ("log", 2000)):
            with program.range(name):
                program.work(length)
        with program.range("forward"):
            program.work(4000)
            program.launch("kernel", 10, 7)
    findings = program.trace(tmp_path)["findings"]
    assert [(each["cause"], each["ranges"], round(each["cost_us"], -3)) for each in findings] == [
        ("idle_gaps", ["forward"], 16_000),
        ("host_work", ["sort"], 12_000),
        ("host_work", ["log"], 8000),
    ]


@pytest.mark.parametrize(("size", "saving"), [(0, 12_000), (24_000_000, 9000)])
def test_pages_that_the_host_touches_between_launches_are_no_idle_gap(tmp_path, size, saving):
    program = Program()
    for _ in range(3):
        program.launch("kernel", 1000)
        program.wait()
        fault = gpu_event("gpu_memcpy", "Memcpy Unified DtoH", program.now + 10, 4000)
        program.events.append(fault | {"args": fault["args"] | {"bytes": size}})
        program.work(4020)
    program.launch("kernel", 1000)
    result = program.trace(tmp_path)
    savings = {each["cause"]: each["saving_us"] for each in result["findings"]}
    assert savings["page_faults"] == pytest.approx(saving, rel=0.01)
    assert "idle_gaps" not in savings


def test_a_range_that_ends_as_a_call_starts_does_not_hold_it(tmp_path):
    program = Program()
    program.launch("kernel", 100)
    with program.range("step"):
        with program.range("before"):
            program.work(10)
        program.launch("kernel", 100, call_length=5000)
    assert program.trace(tmp_path)["findings"][0]["ranges"] == ["step"]
