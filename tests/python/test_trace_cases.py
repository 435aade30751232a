"""Small profiles, each of a kind that is easy to get wrong. Times are in µs."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from simulated_program import ALL_REDUCE, DOWN, PAGEABLE_UP, UP, Program
from support import FIXTURES, as_json, gpu_event, host_event, streamlap, write_trace

CASES = FIXTURES / "profiles"


def traced(name, *flags):
    result = as_json("trace", CASES / name, *flags)
    return result["devices"], result["findings"]


def only_finding(name):
    (device,), (finding,) = traced(name)
    return device, finding


def test_a_range_takes_the_backward_pass_from_its_own_thread():
    (device,), findings = traced("backward-thread.json", "--range", "ProfilerStep")
    assert (device["busy_us"], device["span_us"], findings) == (12_000, 12_000, [])


def test_two_processes_that_each_see_a_device_0_are_on_two_cards():
    devices, _ = traced("two-processes.sqlite")
    assert [(each["device"], each["overlap"]) for each in devices] == [(0, 0), (1, 0)]


def test_a_record_with_a_timestamp_of_zero_is_dropped_with_a_note():
    result = as_json("trace", CASES / "zero-timestamp.json")
    assert (result["devices"][0]["span_us"], result["devices"][0]["busy_us"]) == (4000, 4000)
    assert "Dropped 1 GPU record with a timestamp of zero." in result["notes"]


def test_page_faults_are_no_overlap():
    device, finding = only_finding("page-faults-as-overlap.sqlite")
    assert (finding["cause"], finding["cost_us"], finding["saving_us"]) == (
        "page_faults",
        7800,
        7800,
    )
    assert (device["kernel_busy_us"], device["copy_compute_us"]) == (10_000, 0)
    assert device["overlap"] is None


def test_streams_that_were_queued_in_time_and_ran_in_turn_are_named():
    device, finding = only_finding("serial-streams.json")
    assert (finding["cause"], finding["cost_us"]) == ("streams_in_turn", 25_500)
    assert (device["limit"], device["all_fixes_us"]) == ("serial", device["span_us"] - 25_500)


@pytest.mark.parametrize("library", ["nccl", "rccl", "_Z42nccl"])
def test_collectives_without_compute_beside_them_are_exposed(tmp_path, library):
    text = (CASES / "nccl-exposed.json").read_text().replace("nccl", library)
    (tmp_path / "t.json").write_text(text)
    device, finding = only_finding(tmp_path / "t.json")
    assert (finding["cause"], finding["cost_us"]) == ("exposed_collective", 12_000)
    assert (device["collective_us"], device["exposed_collective_us"]) == (12_000, 12_000)
    assert device["limit"] == "collective"
    assert f"Kernels: {library}" in finding["evidence"]


def test_a_slow_launch_is_blamed_and_not_the_tiny_free_beside_it():
    _, finding = only_finding("tiny-free-blamed.json")
    assert (finding["cause"], finding["calls"]) == ("slow_call", ["cudaLaunchKernel x1 (10 ms)"])
    assert "cudaFree" not in json.dumps(finding)


def test_a_slow_launch_is_charged_the_time_that_the_device_stood_still():
    _, finding = only_finding("slow-launch.json")
    assert (finding["cause"], finding["cost_us"], finding["saving_us"]) == ("slow_call", 9520, 9520)


def test_queued_work_is_held_on_the_device_and_the_host_is_not_blamed():
    device, finding = only_finding("queued-told-to-issue-ahead.json")
    assert (finding["cause"], finding["cost_us"]) == ("held_on_device", 16_000)
    assert device["limit"] == "device"


@pytest.mark.parametrize(("how", "concurrent"), [("serial", 0), ("concurrent", 8000)])
def test_kernels_of_two_streams_are_told_apart_by_their_concurrency(how, concurrent):
    (device,), _ = traced(f"kernels-{how}-on-two-streams.json")
    assert device["concurrent_kernels_us"] == concurrent
    assert ("never ran at once" in device["summary"]) == (how == "serial")


def test_an_old_pytorch_trace_has_its_steps_and_its_data_loader():
    steps, _ = traced("old-pytorch-ranges.json", "--by-range")
    assert [(step["range"], step["busy_us"]) for step in steps] == [
        (f"ProfilerStep#{number}", 2000) for number in range(3)
    ]
    _, finding = only_finding("old-pytorch-ranges.json")
    assert (finding["cause"], finding["cost_us"]) == ("host_work", 6000)
    assert "DataLoader" in finding["ranges"][0]
    assert "num_workers" in finding["advice"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_bad_bytes_in_a_name_are_borne(tmp_path, pack):
    (tmp_path / "t").write_bytes(pack((CASES / "bad-byte-in-name.json").read_bytes()))
    assert traced(tmp_path / "t")[0][0]["busy_us"] == 4000


def test_padded_cells_read_as_clean_ones():
    devices, findings = traced("padded-cells.csv")
    assert (devices, findings) == traced("clean-cells.csv")
    assert findings[0]["cause"] == "pageable_copy"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nvprof.sqlite", "is an nvprof profile"),
        ("binary-profile.xplane.pb", "is a binary file, and not a profile that trace reads"),
        ("huge-exponent.json", "out of range"),
        ("binary-profile.xplane.pb", "by its name it is a JAX or TensorFlow (XLA) profile"),
        ("jax.json", "is a JAX or TensorFlow (XLA) trace"),
        ("rocprof.json", "AMD's rocprof"),
        ("unsupported-driver.sqlite", "driver version (13.3) is not supported by this build"),
    ],
)
def test_other_files_are_refused_as_what_they_are(name, cause):
    assert cause in streamlap("trace", CASES / name, status=2)


@pytest.mark.parametrize("number", ["1e999999999", "-1e400", "NaN", "Infinity", "9" * 5000, "[]"])
@pytest.mark.parametrize("key", ["ts", "dur", "stream", "correlation"])
def test_an_absurd_number_is_refused_wherever_it_stands(tmp_path, key, number):
    event = gpu_event("kernel", "k", 10, 10)
    (event if key in event else event["args"])[key] = "NUMBER"
    path = write_trace(tmp_path / "t.json", [event, host_event("cudaLaunchKernel", 1, 1)])
    path.write_text(path.read_text().replace('"NUMBER"', number))
    assert "error: " in streamlap("trace", path, status=2)


def test_a_flood_of_empty_entries_is_refused_before_its_end(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b'{"traceEvents": [' + b"{}," * 100_000))
    assert "its entries are not events" in streamlap("trace", tmp_path / "t.gz", status=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('"Kind","Kernel_Name","Start_Timestamp","End_Timestamp"\n"K","k",1,2\n', "rocprof"),
        ('{"traceEvents": [{"ph": "X", "name": "k", "args": {"BeginNs": "1"}}]}', "rocprof"),
        ("Time (%),Total Time (ns),Instances,Name\n100,5,1,k\n", "summary from `nsys stats`"),
        ('"ID","Kernel Name","Metric Name","Metric Value"\n', "Nsight Compute"),
        ('[{"ph": "X", "name": "add", "pid": "CUDA functions"}]', "old autograd profiler"),
        ('{"schemaVersion": 1, "traceEvents": []}', "ProfilerActivity.CUDA"),
        ('{"traceEvents": [], "WARNING": ["CUPTI initialization failed"]}', "CUPTI init"),
    ],
)
def test_other_tools_files_are_named(tmp_path, content, cause):
    (tmp_path / "profile").write_text(content)
    assert cause in streamlap("trace", tmp_path / "profile", status=2)


def test_the_profilers_warning_about_lost_records_is_a_note(tmp_path):
    path = shutil.copy(FIXTURES / "healthy.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE DIAGNOSTIC_EVENT (severity, text)")
        database.executemany(
            "INSERT INTO DIAGNOSTIC_EVENT VALUES (?, ?)",
            [(1, "CUDA is fine."), (2, "No OpenGL."), (2, "Not all CUDA events were collected.")],
        )
    notes = as_json("trace", path)["notes"]
    assert notes[1:] == ['The profiler warned: "Not all CUDA events were collected."']


@pytest.mark.parametrize("name", ["own-all-reduce.json", "all-to-all.sqlite"])
def test_a_librarys_own_collectives_are_known(name):
    device, finding = only_finding(name)
    assert (device["collective_us"], device["exposed_collective_us"]) == (3000, 3000)
    assert (device["limit"], finding["cause"]) == ("collective", "exposed_collective")


def test_the_user_can_name_further_collectives(tmp_path):
    program = Program()
    for name in ("gemm", "void halo<Swap>(float*)", "fence"):
        program.launch(name, 1000)
    assert program.trace(tmp_path)["devices"][0]["collective_us"] == 0
    flags = ("--collective", "<Swap>", "--collective", "^fence$", "--collective", "absent")
    result = program.trace(tmp_path, *flags)
    assert result["devices"][0]["collective_us"] == 2000
    assert result["notes"][-1] == "No kernel matches --collective 'absent'."
    assert "--collective: '('" in streamlap("trace", tmp_path, "--collective", "(", status=2)


def test_collectives_and_compute_have_a_bound_each():
    device, _ = only_finding("collective-bound.json")
    assert (device["perfect_overlap_us"], device["all_fixes_us"]) == (4800, 5216)


def test_no_advice_rests_on_one_collective_that_waited():
    result = as_json("trace", CASES / "first-collective-waits.json")
    assert (result["findings"], result["devices"][0]["limit"]) == ([], "kernel")
    assert "one collective is nearly all" in result["notes"][-1]


@pytest.mark.parametrize(
    ("long", "sizes", "noted"),
    [
        ({7: 900_000}, False, True),
        ({0: 900_000, 1: 200_000}, False, True),
        ({0: 90_000, 6: 90_000}, False, False),
        ({7: 900_000}, True, False),
    ],
)
def test_a_long_collective_is_an_outlier_unless_it_recurs_or_is_large(tmp_path, long, sizes, noted):
    program = Program()
    for number in range(12):
        program.launch("gemm", 1000)
        length = long.get(number, 500)
        about = {"Collective name": "allreduce", "In msg nelems": 1000 * length}
        program.launch(ALL_REDUCE, length, **(about if sizes else {}))
    result = program.trace(tmp_path)
    assert any("wait for another rank" in note for note in result["notes"]) == noted
    assert result["findings"][0]["cost_us"] == 500 * (12 - len(long)) + sum(long.values()) * (
        not noted
    )


@pytest.mark.parametrize(
    ("name", "cause", "said", "unsaid"),
    [
        ("downloads-only.json", "pageable_copy", "synchronize() before reading", "DataLoader"),
        ("tiny-uploads.json", "pageable_copy", "constants on the device", "DataLoader"),
        ("own-operator.json", "host_work", "operator's own cost", "DataLoader"),
        ("frees-each-step.json", "blocking_call", "empty_cache()", ".item()"),
        ("slow-graph-launch.json", "slow_call", "graph's launch itself", "first call"),
        ("flag-loop.sqlite", "blocking_call", "reads a value back", "single_stream"),
    ],
)
def test_advice_fits_the_evidence(name, cause, said, unsaid):
    _, findings = traced(name)
    assert said in {each["cause"]: each["advice"] for each in findings}[cause]
    assert unsaid not in json.dumps(findings)


def test_a_graph_whose_first_launch_is_the_slowest_is_still_slow_in_every_step(tmp_path):
    program = Program()
    program.launch("start", 100)
    for length in (12_000, 2000, 2000, 2000):
        program.launch("node", 500, call_length=length)
        program.events[-2]["name"] = "cudaGraphLaunch"
    (finding,) = program.trace(tmp_path)["findings"]
    assert "not only its first" in finding["advice"]


def test_uploads_of_weights_are_not_the_data_loaders(tmp_path):
    program = Program(pytorch=True)
    with program.range("enumerate(DataLoader)"):
        program.work(50)
    for _ in range(10):
        program.copy(PAGEABLE_UP, 2**27)
        for _ in range(8):
            program.launch("layer", 500, 7)
    advice = program.trace(tmp_path)["findings"][0]["advice"]
    assert "DataLoader" not in advice
    assert "streamlap_cuda.upload" in advice


def test_a_streams_first_kernel_can_be_held():
    device, finding = only_finding("held-first-kernel.json")
    assert (finding["cause"], device["limit"]) == ("held_on_device", "device")
    assert finding["saving_us"] == pytest.approx(200_000, abs=50)


def test_a_small_pageable_copy_that_is_held_was_not_being_staged(tmp_path):
    program = Program()
    program.launch("kernel", 1000)
    program.launch(PAGEABLE_UP, 3, held=80_000, bytes=64)
    program.launch("kernel", 1000)
    assert [each["cause"] for each in program.trace(tmp_path)["findings"]] == ["held_on_device"]


def test_page_faults_after_the_last_kernel_are_the_hosts():
    device, finding = only_finding("late-page-faults.sqlite")
    assert (finding["cause"], device["limit"]) == ("page_faults", "host")
    assert finding["saving_us"] == pytest.approx(10_365 - 24 * 131_072 / 24_000, abs=1)


def test_a_slow_pcie_rate_stands_beside_the_usual_one():
    device, finding = only_finding("slow-pcie.json")
    (copies,) = device["copies"]
    assert (copies["gb_per_s"], copies["usual_gb_per_s"]) == (pytest.approx(3), 48)
    assert "ran at 3 GB/s, where 48 GB/s is usual" in finding["evidence"]
    assert "lowers the bound to 32 ms" in device["summary"]


def test_copies_that_share_pcie_are_not_slow(tmp_path):
    events = [gpu_event("gpu_memcpy", UP, 10, 4000, stream) for stream in range(4)]
    events = [each | {"args": each["args"] | {"bytes": 12_000_000}} for each in events]
    result = as_json("trace", write_trace(tmp_path / "t.json", events))
    assert (result["devices"][0]["copies"][0]["gb_per_s"], result["findings"]) == (12, [])


def test_copies_are_given_by_direction_and_memory(tmp_path):
    program = Program()
    peer, within = "Memcpy PtoP (Device -> Device)", "Memcpy DtoD (Device -> Device)"
    for name, size in (
        (UP, 2000),
        (UP, 4000),
        (PAGEABLE_UP, 800),
        (DOWN, 0),
        (within, 9e4),
        (peer, 3e4),
    ):
        program.launch(name, 100, bytes=int(1000 * size))
    (device,) = program.trace(tmp_path)["devices"]
    keys = ("direction", "memory", "count", "bytes", "gb_per_s")
    assert [tuple(each[key] for key in keys) for each in device["copies"]] == [
        ("h2d", "pinned", 2, 6e6, 30),
        ("h2d", "pageable", 1, 8e5, 8),
        ("d2h", "pinned", 1, None, None),
        ("d2d", "device", 1, 9e7, 900),
        ("peer", "device", 1, 3e7, 300),
    ]


def test_an_export_and_its_csv_give_the_same_kinds_of_copy():
    for name in ("pageable_copy.sqlite", "pageable_copy.csv"):
        (device,) = as_json("trace", FIXTURES / name)["devices"]
        kinds = [(each["direction"], each["memory"]) for each in device["copies"]]
        assert kinds == [("h2d", "pageable"), ("d2h", "pageable")]


def test_a_record_that_outlasts_its_stream_is_cut():
    result = as_json("trace", CASES / "overlong-record.json")
    (device,) = result["devices"]
    assert (device["busy_us"], device["concurrent_kernels_us"]) == (12_001, 0)
    assert "Cut 1 GPU record" in result["notes"][-1]


def test_a_last_record_that_outlasts_the_wait_for_it_is_cut(tmp_path):
    program = Program()
    for _ in range(5):
        program.launch("kernel", 1000)
    program.wait()
    program.events[-2]["dur"] = 500_000
    assert program.trace(tmp_path)["devices"][0]["busy_us"] == 5003


def test_a_graphs_branches_and_early_launches_on_one_stream_are_not_cut(tmp_path):
    events = [host_event("cudaGraphLaunch", 1, 5, 1), gpu_event("kernel", "long", 10, 5000, 7, 1)]
    events += [gpu_event("kernel", "short", 20 + 500 * node, 400, 7, 1) for node in range(3)]
    events += [host_event("cudaLaunchKernel", 7, 2, 2), gpu_event("kernel", "k", 4900, 1110, 7, 2)]
    result = as_json("trace", write_trace(tmp_path / "t.json", events))
    (device,) = result["devices"]
    assert (device["busy_us"], device["concurrent_kernels_us"], result["notes"][1:]) == (
        6000,
        0,
        [],
    )


def test_a_stand_still_with_no_known_cause_is_said_to_be_unexplained(tmp_path):
    program = Program()
    program.launch("kernel", 1000)
    with program.range("exchange"):
        program.call("cudaEventSynchronize", 90_000)
    program.launch("kernel", 1000)
    result = program.trace(tmp_path)
    (device,) = result["devices"]
    assert (result["findings"], device["limit"]) == ([], "unknown")
    assert device["unexplained_us"] == device["idle_us"]
    assert "unexplained" in device["summary"]
    assert "with the host in cudaEventSynchronize in exchange" in device["summary"]
