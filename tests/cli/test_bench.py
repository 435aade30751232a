"""The real binary. Tests that take `gpu` are skipped without one."""

import json
import re

import pytest

SMALL = ["--sizes=5000", "--streams=3", "--chunks=7"]
MEASURED = ["event_us", "link_floor_us", "kernel_alone_us", "floor_us", "efficiency", "speedup"]


def test_listing_needs_no_gpu_and_has_every_family(bench):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    names = bench("--benchmark_list_tests", env=hidden).stdout.split()
    assert {name.split("/")[0] for name in names} == {
        "pipeline",
        "frames",
        "kernel",
        "link",
        "timing",
        "sync",
        "concurrency",
        "hazard",
        "contended",
    }
    assert "pipeline/vector_sum/plain/depth/pinned/size:67108864/streams:4/chunks:4" in names
    assert "pipeline/vector_sum/plain/auto/pinned/size:262144" in names
    assert "--timeline" in bench("--help", env=hidden).stdout
    assert "no usable GPU" in bench(env=hidden, status=3).stderr


def test_the_default_run_maps_three_workloads_and_a_quick_one_the_balanced_sum(bench):
    def mapped(*flags):
        names = bench("--benchmark_list_tests", *flags).stdout
        return set(re.findall(r"pipeline/(\w+/\w+)/depth/pinned/.*streams:32/chunks:32", names))

    assert mapped() == {"vector_sum/plain", "vector_sum/work2560", "pixel_loss/fused"}
    assert mapped("--quick") == {"vector_sum/work2560"}
    assert len(bench("--benchmark_list_tests", "--quick").stdout.split()) < 30
    assert "excludes" in bench("--quick", "--streams=2", status=2).stderr


def test_a_launch_of_several_kernels_has_each_kernels_time(bench, gpu):
    several, one = bench.rows("^kernel/pixel_loss/(stepwise|fused)/float", "--shape=2x4x32x32")
    times = re.findall(r"\S+ ([\d.]+)", several["kernel_times_us"])
    assert len(times) > 1
    assert sum(map(float, times)) == pytest.approx(float(several["kernel_busy_us"]), rel=0.05)
    assert float(one["wall_us"]) > float(one["real_time"])


def test_every_workload_is_verified_at_an_odd_size(bench, gpu):
    rows = bench.rows("^(kernel|link)/|^pipeline/.*/(breadth|auto)/pinned|fdtd", *SMALL)
    assert {row["workload"] for row in rows} >= {"vector_sum", "pixel_loss", "box_filter", "fdtd"}
    for row in rows:
        assert row["verified"] == "true" or "shared memory" in row["skipped"], row
        if row["family"] == "pipeline":
            assert all(float(row[column]) > 0 for column in MEASURED), row


def test_contended_rows_are_verified_and_blame_no_other_process(bench, gpu):
    rows = bench.rows("^contended/(processes_2|full_gpu|matrix_products)/staged", "--sizes=1Mi")
    assert len(rows) == 3
    for row in rows:
        if row["skipped"] != "needs cuBLAS":
            assert (row["verified"], "process" in row["warnings"]) == ("true", False), row
            assert float(row["speedup"]) > 0
            assert bool(row["compute_speed"]) == (row["workload"] != "processes_2")


def test_one_stream_shows_no_overlap_and_leaves_a_timeline(bench, gpu, tmp_path):
    (row,) = bench.rows("plain/serial/pinned", "--sizes=1Mi", f"--timeline={tmp_path}")
    assert float(row["overlap"]) <= 0.02
    (timeline,) = tmp_path.iterdir()
    events = [event for event in json.loads(timeline.read_text())["traceEvents"] if "dur" in event]
    assert [event["cat"] for event in events] == ["gpu_memcpy"] * 2 + ["kernel", "gpu_memcpy"]
    assert events[2]["dur"] == pytest.approx(float(row["kernel_busy_us"]))


def test_without_tracing_those_cells_are_empty(bench, gpu):
    (row,) = bench.rows("plain/depth/pinned", *SMALL, "--no-trace")
    assert (row["verified"], row["overlap"], row["h2d_busy_us"]) == ("true", "", "")


def test_a_ring_and_one_card_named_twice(bench, gpu):
    flags = ["--sizes=1Mi", "--streams=2", "--device-memory=1Mi", "--devices=0,0"]
    rows = bench.rows("plain/(engines|graph|auto)/pinned|plain/depth/staged|two_devices", *flags)
    assert [row["verified"] for row in rows if row["family"] == "pipeline"] == ["true"] * 4
    assert int(rows[0]["chunks"]) > 12
    assert all(row["speedup"] for row in rows)


def test_too_large_is_skipped_and_an_unknown_device_is_refused(bench, gpu):
    rows = bench.rows("plain/(serial|zero_copy|auto)/[pm]|kernel/vector_sum/plain", "--sizes=1Ti")
    assert all("needs 12 TiB" in row["skipped"] for row in rows)
    assert "no device 99" in bench("--device=99", status=2).stderr


def test_blocking_launches_are_flagged_and_do_not_hang(bench, gpu):
    pattern = "plain/depth/pinned|kernel/vector_sum/plain|gated|sync/hop"
    rows = bench.rows(pattern, *SMALL, env={"CUDA_LAUNCH_BLOCKING": "1"})
    assert all("overlap is off" in row["warnings"] for row in rows if not row["skipped"])
    assert rows[1]["label"] == "no gate"


def test_planted_faults_become_error_rows(program, gpu):
    rows = program("faulty-bench").rows("-wrong_stream", status=1)
    errors = {row["variant"]: row["error_message"] for row in rows}
    assert "index 2048 of 'out'" in errors["dropped_chunk"]
    assert "index 1024 of 'out'" in errors["wrong_offset"]
    assert "index 2500 of 'out': nan" in errors["nan"]
    assert "launch" in errors["bad_launch"]
    assert "races with" in errors["missing_wait"]
    assert errors["sound"] == ""
    assert "cudaErrorIllegalAddress" in errors["illegal_address"]
    assert "context was lost" in errors["after_the_fault"]


def test_planted_races_are_caught(program, gpu):
    result = program("faulty-bench")(
        "--check-races", "wrong_stream|missing_wait|sound|nan", status=1
    )
    lines = [line for line in result.stdout.splitlines() if "pipeline/" in line]
    assert [line.split()[0] for line in lines] == ["FAILED", "RACE", "RACE", "ok"]


def test_a_calibration_feeds_the_adviser(bench, program, gpu, tmp_path):
    bench("--calibrate", tmp_path / "profile.json")
    amounts = ["--up=1GiB", "--down=1GiB", "--kernel=1ms", "--format=json"]
    advice = program("streamlap-advise")("--profile", tmp_path / "profile.json", *amounts)
    assert json.loads(advice.stdout)["predicted_us"] > 0


def test_the_examples_run(program, gpu):
    assert "1.5 became 0.75" in program("tone-map-production")().stdout
    rows = program("tone-map-bench").rows("", "--sizes=5000", "--streams=2")
    assert {row["verified"] for row in rows} == {"true"}


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("fft-filter", ": 0 wrong values"),
        ("matrix-product", ": 0 wrong values"),
        ("compaction", " of 67108864 in "),
    ],
)
def test_the_library_examples_are_right_without_a_warning(program, gpu, name, verdict):
    result = program(name)()
    assert (result.returncode, result.stderr) == (0, "")
    assert verdict in result.stdout


def test_a_side_of_versus_paces_by_the_profile_that_it_is_given(bench, gpu):
    def closing_answer(profile):
        name = "pipeline/vector_sum/plain/paced/pinned/size:4194304/streams:3/chunks:8"
        requests = [
            {"do": "load", "name": name, "profile": profile},
            {"do": "open"},
            {"do": "finish"},
            {"do": "close", "verified": []},
        ]
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        return json.loads(bench("--take-turns", input=lines).stdout.splitlines()[-1])

    def pace(answer):
        return float(re.search(r"down at (\S+) GB/s", answer["label"])[1])

    own = closing_answer(None)
    halved = {key: v / 2 if key.endswith("_gbps") else v for key, v in own["profile"].items()}
    given = closing_answer(halved)
    assert given["profile"] == halved
    assert pace(given) == pytest.approx(pace(own) / 2, rel=0.01)
