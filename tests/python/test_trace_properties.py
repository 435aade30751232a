"""What holds for any profile, on seeded programs that mix every fault. Times are in µs."""

import random

import pytest
from simulated_program import ALL_REDUCE, DOWN, PAGEABLE_DOWN, PAGEABLE_UP, UP, Program
from support import FIXTURES, as_json

ON_DEVICE = ("kernel", "gpu_memcpy")
SHORTEN_THE_WORK = {"pageable_copy", "slow_copy", "page_faults", "streams_in_turn"}
PROFILES = sorted([*FIXTURES.glob("*.sqlite"), *FIXTURES.glob("torch-*")])


def random_program(seed):
    chance = random.Random(seed)
    program = Program(pytorch=seed % 2 == 1, one_connection=seed % 7 == 0)
    streams = chance.sample([7, 13, 14], chance.choice([1, 1, 3]))

    def length():
        return chance.choice([2, 30, 400, 3000])

    def size():
        return chance.choice([4, 256, 10**6, 10**7])

    def load(_):
        with program.range("load"):
            program.work(length())

    actions = [
        lambda stream: program.launch("kernel", length(), stream),
        lambda stream: program.launch(ALL_REDUCE, length(), stream),
        lambda stream: program.launch("ncclDevKernel_AllGather", length(), stream),
        lambda stream: program.launch(chance.choice([UP, DOWN]), length(), stream),
        lambda stream: program.copy(chance.choice([PAGEABLE_UP, PAGEABLE_DOWN]), size(), stream),
        lambda stream: program.copy(chance.choice([UP, DOWN]), size(), stream, "cudaMemcpy"),
        lambda stream: program.launch("kernel", length(), stream, held=length()),
        lambda stream: program.launch("kernel", length(), stream, call_length=length()),
        lambda stream: program.wait(chance.choice([None, stream])),
        lambda stream: program.order(stream, chance.choice(streams)),
        lambda _: program.call("cudaEventSynchronize", length()),
        lambda _: program.work(length()),
        load,
    ]
    program.launch("kernel", 100, streams[0])
    for action in chance.choices(actions[:1] + chance.sample(actions, 4), k=chance.choice([8, 60])):
        action(chance.choice(streams))
    return program


def time_in(program, *words):
    return sum(
        each["dur"] for each in program.events if any(word in each["name"] for word in words)
    )


def check_bounds(result):
    (device,), findings = result["devices"], result["findings"]
    span, bound = device["span_us"] + 1e-6, device["perfect_overlap_us"]
    assert span >= device["all_fixes_us"] >= device["all_fixes_bound_us"] - 1e-6
    if not SHORTEN_THE_WORK & {each["cause"] for each in findings}:
        assert device["all_fixes_bound_us"] == bound
    for finding in findings:
        assert span - finding["saving_us"] >= bound or finding["cause"] in SHORTEN_THE_WORK
        assert (
            max(finding["saving_us"], finding["saving_with_others_us"] or 0)
            <= finding["cost_us"]
            <= span
        )


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.name)
def test_no_prediction_for_a_recording_beats_a_bound(path):
    check_bounds(as_json("trace", path))


@pytest.mark.parametrize("seed", range(80))
def test_predictions_keep_to_the_bounds_and_the_span_is_accounted_for(tmp_path, seed):
    program = random_program(seed)
    result = program.trace(tmp_path)
    (device,), findings = result["devices"], result["findings"]
    check_bounds(result)
    # The simulated GPU runs one kernel at a time, and no fix makes a kernel shorter.
    assert device["all_fixes_us"] >= max(time_in(program, each) for each in ("kernel", "Reduce"))

    handovers = 10 * len(program.events)
    removed = {
        "single_stream": time_in(program, "Memcpy HtoD", "Memcpy DtoH"),
        "exposed_collective": time_in(program, "nccl"),
        "host_work": time_in(program, "load"),
        "slow_call": time_in(program, "cudaLaunchKernel"),
        "blocking_call": time_in(program, "Synchronize", "cudaMemcpy") + handovers,
        "synchronous_copy": time_in(program, "Synchronize", "cudaMemcpy") + handovers,
    }
    for finding in findings:
        saving = max(finding["saving_us"], finding["saving_with_others_us"] or 0)
        assert saving <= removed.get(finding["cause"], device["span_us"])

    idle_to_explain = device["idle_us"] - sum(each["cost_us"] for each in findings)
    if idle_to_explain > 0.2 * device["span_us"]:
        assert "unexplained" in device["summary"] or "no finding removes" in device["summary"]
