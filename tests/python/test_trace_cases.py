"""Small profiles, each of a kind that is easy to get wrong. Times are in µs."""

import gzip
import json

import pytest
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
