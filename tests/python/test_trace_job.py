"""A job's ranks together, on made-up ranks. Times are in µs."""

import random

import pytest
from simulated_job import Job, training
from support import FIXTURES, as_json, streamlap, write_trace


def figures(result, key):
    return {row["rank"]: row[f"collective_{key}_us"] for row in result["ranks"]}


def noted(result, words):
    return any(words in note for note in result["notes"])


@pytest.mark.parametrize("seed", range(8))
def test_waits_and_transfers_are_those_planted_whatever_the_clocks_say(tmp_path, seed):
    chance = random.Random(seed)
    size = chance.randrange(2, 7)
    slow = chance.randrange(size)
    job = training(
        size,
        chance.randrange(2, 12),
        kernel={slow: 900},
        seed=seed,
        jitter=200,
        describes_groups=seed % 2,
    )
    result = as_json("trace", job.write(tmp_path, drift=5e-4))
    assert figures(result, "wait") == job.wait
    assert figures(result, "transfer") == job.transfer
    assert (result["straggler"], result["analysed_rank"], result["missing_ranks"]) == (
        slow,
        slow,
        [],
    )


@pytest.mark.parametrize(
    ("fault", "doing", "table", "name"),
    [
        (
            "loader",
            "more idle, with the host in enumerate(DataLoader)",
            "idle_in",
            "enumerate(DataLoader)",
        ),
        ("kernel", "more in compute kernels, most of all gemm", "kernels", "gemm"),
    ],
)
def test_the_straggler_is_named_with_what_it_was_doing(tmp_path, fault, doing, table, name):
    training(**{fault: {2: 4000}}, jitter=0).write(tmp_path)
    result = as_json("trace", *sorted(tmp_path.iterdir(), reverse=True))
    assert "Rank 2 is the straggler" in result["summary"]
    assert doing in result["summary"]
    first = result["straggler_against"][table][0]
    assert (first["name"], first["new_us"] - first["base_us"]) == (
        name,
        pytest.approx(7 * 4000, abs=50),
    )
    assert "Rank 2 by itself" in streamlap("trace", tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_ranks_that_only_jitter_have_no_straggler(tmp_path, seed):
    job = training(2 + seed, steps=12, jitter=1500, seed=seed)
    result = as_json("trace", job.write(tmp_path))
    assert (result["straggler"], figures(result, "wait")) == (None, job.wait)


@pytest.mark.parametrize(
    ("second", "straggler", "words"),
    [(3000, 1, "Also late: rank 4"), (4000, None, "ranks 1, 4 are about equally late")],
)
def test_two_late_ranks_are_both_named(tmp_path, second, straggler, words):
    result = as_json("trace", training(8, kernel={1: 4000, 4: second}).write(tmp_path))
    assert result["straggler"] == straggler
    assert words in result["summary"]


def test_one_long_stall_makes_a_straggler(tmp_path):
    job = Job(4)
    for step in range(10):
        job.on_host("checkpoint", 100, {3: 50_000 * (step == 6)})
        job.compute(2000)
        job.collective(500)
    result = as_json("trace", job.write(tmp_path))
    assert result["straggler"] == 3
    assert "in checkpoint" in result["summary"]


def test_a_profiler_that_started_late_does_not_hide_the_straggler(tmp_path):
    job = Job(4)
    job.now[0] += 3_000_000
    for _ in range(10):
        job.compute(2000, {2: 500})
        job.collective(500)
    result = as_json("trace", job.write(tmp_path))
    assert (result["straggler"], figures(result, "wait")) == (2, job.wait)
    assert noted(result, "first collective, to which rank 0 came last")


@pytest.mark.parametrize("describes_groups", [True, False])
def test_each_process_group_is_matched_by_itself(tmp_path, describes_groups):
    job = Job(4, jitter=400, describes_groups=describes_groups)
    for _ in range(6):
        for _ in range(3):
            job.compute(1000, {3: 700})
            job.collective(100, [0, 1])
            job.collective(100, [2, 3])
        for pair in ([0, 2], [1, 3]):
            job.collective(900, pair, stream=24)
    result = as_json("trace", job.write(tmp_path))
    assert (result["straggler"], figures(result, "wait")) == (3, job.wait)


@pytest.mark.parametrize("describes_groups", [True, False])
def test_a_pipelines_sends_are_unmatched_and_its_stages_are_one_job(tmp_path, describes_groups):
    job = Job(8, jitter=300, describes_groups=describes_groups)
    for _ in range(8):
        job.compute(1000, {5: 2000})
        for first in range(0, 8, 2):
            job.collective(200, [first, first + 1])
        for sender in range(6):
            job.collective(
                100, [sender, sender + 2], "ncclDevKernel_SendRecv", 30, range(sender % 2, 8, 2)
            )
    result = as_json("trace", job.write(tmp_path))
    assert (result["straggler"], set(figures(result, "transfer").values())) == (5, {8 * 200})
    assert noted(result, "between a pipeline's stages")
    assert not noted(result, "different jobs")


@pytest.mark.parametrize(
    "lost", [slice(0, 8), slice(-8, None), slice(0, 18), slice(39, 41)], ids=str
)
def test_collectives_that_a_rank_lacks_are_unmatched_and_shift_no_others(tmp_path, lost):
    job = training(3, steps=12, kernel={0: 2000}, jitter=600)
    del job.events[1][lost]
    lengths = [[each["dur"] for each in events if "nccl" in each["name"]] for events in job.events]
    result = as_json("trace", job.write(tmp_path))
    rows = result["ranks"]
    assert (result["straggler"], rows[1]["collective_unmatched_us"]) == (0, 0)
    assert rows[0]["collective_unmatched_us"] > 0
    assert rows[1]["collective_wait_us"] + rows[1]["collective_transfer_us"] == sum(lengths[1])
    planted = sum(600 if length >= 2000 else 40 for length in lengths[1])
    assert figures(result, "transfer") == dict.fromkeys(range(3), planted)


def test_profiles_of_as_many_steps_that_are_one_step_apart_are_lined_up(tmp_path):
    job = training(2, steps=12, jitter=800)
    del job.events[0][:9], job.events[1][-9:]
    result = as_json("trace", job.write(tmp_path))
    assert figures(result, "transfer") == {0: 10 * 640, 1: 10 * 640}


@pytest.mark.parametrize("says_rank", [True, False])
def test_a_missing_rank_is_said(tmp_path, says_rank):
    training(6).write(tmp_path, "run7_{}.json", ranks=[0, 1, 4, 5], says_rank=says_rank)
    result = as_json("trace", tmp_path)
    assert (list(figures(result, "wait")), result["missing_ranks"]) == ([0, 1, 4, 5], [2, 3])
    assert noted(result, "Missing: ranks 2-3.")


def test_an_absurd_rank_is_refused(tmp_path):
    path = training(1).write(tmp_path) / "rank0.json"
    path.write_text(path.read_text().replace('"rank": 0', f'"rank": {2**40}'))
    assert "beyond the limit" in streamlap("trace", tmp_path, status=2)


def test_files_that_say_no_rank_are_numbered_in_order(tmp_path):
    training(kernel={2: 900}).write(tmp_path, "node_4711{}.json", says_rank=False)
    result = as_json("trace", tmp_path)
    assert result["straggler"] == 2
    assert noted(result, "numbered by file name")


@pytest.mark.parametrize(
    ("size", "ranks", "cause"),
    [(8, [4], "ranks of different jobs"), (4, [1], "rank 1 appears 2 times")],
)
def test_ranks_that_cannot_be_of_one_job_are_refused(tmp_path, size, ranks, cause):
    training(4).write(tmp_path)
    training(size).write(tmp_path, "other{}.json", ranks)
    assert cause in streamlap("trace", tmp_path, status=2)


@pytest.mark.parametrize("describes_groups", [True, False])
@pytest.mark.parametrize("others", [[3], [2, 3]])
def test_ranks_whose_collectives_do_not_line_up_are_of_different_jobs(
    tmp_path, others, describes_groups
):
    training(kernel={0: 900}, describes_groups=describes_groups).write(tmp_path)
    training(length=3400, describes_groups=describes_groups).write(tmp_path, ranks=others)
    result = as_json("trace", tmp_path)
    assert result["straggler"] is None
    assert noted(result, "different jobs")
    assert (figures(result, "wait")[3] is None) == (others == [3])


def test_a_folder_may_hold_other_files_but_no_damaged_profile(tmp_path):
    training().write(tmp_path)
    (tmp_path / "train.log").write_text("loss 0.1")
    (tmp_path / "config.json").write_text('{"layers": 4}')
    write_trace(tmp_path / "frontend.json", [])
    result = as_json("trace", tmp_path)
    assert len(result["ranks"]) == 4
    assert noted(result, "frontend.json: has no GPU work")
    assert "no GPU work" in streamlap(
        "trace", tmp_path / "rank0.json", tmp_path / "frontend.json", status=2
    )
    (tmp_path / "rank1.json").write_text('{"traceEvents": [{"ph"')
    assert "rank1.json: is cut off" in streamlap("trace", tmp_path, status=2)


def test_the_devices_of_one_profile_are_ranks(tmp_path):
    job = training(kernel={1: 900})
    events = [each for events in job.events for each in events if each["cat"] == "kernel"]
    result = as_json("trace", write_trace(tmp_path / "node.json", events))
    assert (result["straggler"], figures(result, "wait"), len(result["devices"])) == (
        1,
        job.wait,
        4,
    )
    assert "ranks" not in as_json("trace", FIXTURES / "profiles" / "two-processes.sqlite")


def test_named_collectives_and_ranges_apply_to_every_rank(tmp_path):
    job = Job(2, describes_groups=False)
    for _ in range(4):
        job.compute(1000, {1: 500})
        job.collective(100, name="halo")
    for events in job.events:
        events.append(events[0] | {"cat": "user_annotation", "name": "solve", "dur": 3000})
    job.write(tmp_path)
    assert noted(as_json("trace", tmp_path), "No collective ran on ranks 0-1")
    result = as_json("trace", tmp_path, "--collective", "halo")
    assert (result["straggler"], figures(result, "transfer")) == (1, {0: 400, 1: 400})
    chosen = as_json("trace", tmp_path, "--collective", "halo", "--range", "solve")
    assert 0 < figures(chosen, "transfer")[0] < 400


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--by-range"], "takes one profile"), (["--against", "."], "two files")]
)
def test_what_a_job_cannot_do_is_refused(tmp_path, flags, cause):
    assert "holds no profile" in streamlap("trace", tmp_path, status=2)
    assert cause in streamlap("trace", tmp_path, *flags, status=2)
