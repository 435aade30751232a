"""`fleet check`, on copies of real runs under other hosts' names, with faults planted in them."""

import base64
import csv
import functools
import importlib.util
import json
import re
import shutil
from pathlib import Path

import pytest
from fleet_support import named, states
from support import RECORDED, as_json, streamlap, write_rows

from streamlap.fleet.check.runs import read_runs
from streamlap.fleet.folder import Record, State

LINK = r"link/\w+/pinned|pipeline"


@functools.cache
def recorded(number):
    with (RECORDED / f"gate/unchanged/run{number % 8 + 1}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def write_gpu(path, number, slow=None, **cells):
    """A released CSV unless `cells` adds columns. `slow` multiplies the times of matching rows."""
    rows = [row | {"host": f"h{number}", "run_id": str(path)} | cells for row in recorded(number)]
    for pattern, factor in (slow or {}).items():
        for row in rows:
            if re.match(pattern, row["name"]) and row["real_time"]:
                row["real_time"] = float(row["real_time"]) * factor
    return write_rows(path, rows)


def write_fleet(folder, hosts, faults=None, **cells):
    for number in range(hosts):
        write_gpu(folder / f"h{number}/run.csv", number, (faults or {}).get(number), **cells)
    return folder


def check(*arguments, status):
    return as_json("fleet", "check", *arguments, status=status)


def causes(verdict):
    return {host: cause for (host, _), cause in named(verdict).items()}


def test_real_noise_names_nothing(tmp_path):
    assert "PASS: 8 GPUs judged" in streamlap("fleet", "check", write_fleet(tmp_path, 8))


def test_each_cause_in_released_files(tmp_path):
    faults = {
        0: ({LINK: 1.3}, "slow_link"),
        1: ({"link/d2h/pinned": 1.3, "link/duplex/pinned": 1.2}, "slow_link"),
        2: ({"link/duplex/pinned|pipeline": 1.25}, "weak_duplex"),
        3: ({"kernel": 1.15}, "slow_device_memory"),
        4: ({"kernel/(pixel|box)": 1.15}, "slow_kernels"),
        5: ({"sync|.*pageable": 2}, "slow_host"),
        6: ({"pipeline": 1.3}, "slow_pipeline"),
    }
    write_fleet(tmp_path, 40, {number: slow for number, (slow, _) in faults.items()})
    write_gpu(
        tmp_path / "h7/run.csv", 7, {LINK: 2}, warnings="the PCIe link is narrowed to x8 of x16"
    )
    verdict = check(tmp_path, status=1)
    expected = {f"h{number}": cause for number, (_, cause) in faults.items()}
    assert causes(verdict) == expected | {"h7": "narrow_link"}
    duplex = verdict["outliers"][2]
    assert re.match(r"both ways at once 5\d\.\d GB/s, peers 7\d\.\d GB/s", duplex["evidence"])
    assert duplex["slowdowns"]["duplex"] == pytest.approx(0.25, abs=0.05)
    assert causes(check(tmp_path, "--threshold=80%", status=1)).keys() == {"h5", "h7"}


def test_the_links_width_and_generation_tell_narrow_from_slow(tmp_path):
    for number, (generation, width) in enumerate([(5, 16)] * 6 + [(5, 8), (4, 16)]):
        cells = {"host": "a", "gpu_uuid": f"GPU-{number}", "pci_address": f"0000:{number}1:00.0"}
        link = {"link_generation": generation, "link_width": width}
        cells["warnings"] = "another process is on the GPU"
        write_gpu(tmp_path / f"{number}.csv", number, {LINK: 1 + (number > 5)}, **cells, **link)
    narrow, slow = check(tmp_path, status=1)["outliers"]
    assert (narrow["cause"], narrow["gpu"]) == ("narrow_link", "0000:61:00.0")
    assert "x8, peers x16" in narrow["evidence"]
    assert (slow["cause"], slow["gpu_uuid"]) == ("slow_link", "GPU-7")
    assert re.fullmatch(
        "PCIe 4, peers 5; upload .*; another process is on the GPU", slow["evidence"]
    )


def test_memory_on_the_wrong_numa_node_is_not_a_slow_link(tmp_path):
    for number, (alone, remote) in enumerate([(1, 1.3)] * 6 + [(1.3, 1), (1.3, 1.7)]):
        write_gpu(tmp_path / f"{number}/gpu0.alone.1.csv", number, {LINK: alone})
        write_gpu(tmp_path / f"{number}/gpu0.remote.1.csv", number, {LINK: remote})
    assert causes(check(tmp_path, status=1)) == {"h6": "remote_memory", "h7": "slow_link"}


def test_a_switch_that_every_host_shares_alike_is_no_fault(tmp_path):
    for number in range(27):
        host, gpu = divmod(number, 3)
        shared = {LINK: 1.6 if gpu == 0 or number == 4 else 1}
        write_gpu(tmp_path / f"{host}/gpu{gpu}.alone.1.csv", number, host=f"h{host}")
        write_gpu(tmp_path / f"{host}/gpu{gpu}.together3.1.csv", number, shared, host=f"h{host}")
    assert named(check(tmp_path, status=1)) == {("h1", "1"): "shared_switch"}


def test_a_hosts_gpus_together_show_what_the_noise_of_each_hides(tmp_path):
    for number in range(80):
        host, gpu = divmod(number, 8)
        slow = {"sync|.*pageable": 1 if host else 1.3}
        write_gpu(tmp_path / f"{host}/gpu{gpu}.alone.1.csv", number, slow, host=f"h{host}")
    assert named(check(tmp_path, status=1)) == {("h0", str(gpu)): "slow_host" for gpu in range(8)}


@pytest.mark.parametrize("second_kind", [8, 28])
def test_two_kinds_of_host_with_a_tenth_bad(tmp_path, second_kind):
    slow = {number: {"link/duplex/pinned": 90 / 59} for number in range(second_kind)}
    # Host 39 falls between the kinds, where it would be the best of the slower one.
    slow |= {0: {"link/duplex/pinned": 1.9}, 39: {"link/duplex/pinned": 1.2}}
    slow |= {37: {LINK: 1.5}, 38: {LINK: 1.5}}
    verdict = check(write_fleet(tmp_path, 40, slow), status=1)
    assert causes(verdict).keys() == {"h0", "h37", "h38", "h39"}
    assert "2 kinds of host" in verdict["notes"][0]


def test_a_host_that_is_slower_than_both_kinds_is_set_against_the_nearer(tmp_path):
    slow = {number: {"link/duplex/pinned": 90 / 59} for number in range(12)}
    slow[0] = {"link/duplex/pinned": 90 / 59, LINK: 1.3}
    assert causes(check(write_fleet(tmp_path, 40, slow), status=1)) == {"h0": "slow_link"}


def test_a_files_name_tells_the_gpus_of_a_host_apart_where_its_columns_do_not(tmp_path):
    for number in range(8):
        host, gpu = f"gpu0{number // 4}", number % 4
        path = tmp_path / (f"{host}-gpu{gpu}.csv" if number < 4 else f"dev_{gpu}/{host}.csv")
        write_gpu(path, number, {LINK: 2} if number in (1, 6) else {}, host=f"{host}.cluster")
    verdict = check(tmp_path, status=1)
    assert named(verdict).keys() == {("gpu00.cluster", "1"), ("gpu01.cluster", "2")}


def test_a_tenth_that_is_slow_alike_is_no_kind(tmp_path):
    write_fleet(tmp_path, 40, {number: {"link/duplex/pinned": 90 / 59} for number in range(4)})
    assert causes(check(tmp_path, status=1)) == {f"h{n}": "weak_duplex" for n in range(4)}


def test_too_few_peers_need_a_baseline_of_their_model(tmp_path):
    fleet = write_fleet(tmp_path / "fleet", 4)
    for number, factor in ((4, 2), (5, 3)):
        write_gpu(fleet / f"{number}.csv", number, {"": factor}, gpu="Other")
    verdict = check(fleet, status=0)
    assert [gpu["host"] for gpu in verdict["unjudged"]] == ["h4", "h5"]
    assert "Too few peers for 2 GPUs (Other)" in verdict["notes"][0]
    assert "NOT JUDGED" in streamlap("fleet", "check", fleet, "--strict", status=1)
    assert (
        len(check(fleet, "--baseline", RECORDED / "gate/unchanged/run1.csv", status=0)["unjudged"])
        == 2
    )

    baseline = write_gpu(tmp_path / "baseline.csv", 0, {"": 2}, gpu="Other", host="h5")
    verdict = check(fleet, "--baseline", baseline, status=1)
    assert [(each["host"], each["against"]) for each in verdict["outliers"]] == [("h5", "baseline")]
    assert (verdict["judged"], verdict["unjudged"]) == (6, [])


def test_a_narrowed_link_needs_no_peers(tmp_path):
    write_gpu(tmp_path / "a.csv", 0, warnings="a; the PCIe link is narrowed to x4 of x16; b")
    (outlier,) = check(tmp_path, status=1)["outliers"]
    assert outlier["evidence"] == "the PCIe link is narrowed to x4 of x16"


def test_one_slow_run_is_outvoted_but_not_by_copies(tmp_path):
    write_fleet(tmp_path, 8, {0: {LINK: 2}})
    shutil.copy(tmp_path / "h0/run.csv", tmp_path / "h0/copy.csv")
    for number in (1, 2):
        write_gpu(tmp_path / f"h0/again{number}.csv", number, host="h0")
    shutil.copy(tmp_path / "h0/run.csv", tmp_path / "h0/copy2.csv")
    (note,) = check(tmp_path, status=0)["notes"]
    assert note.endswith("slow runs of: h0.")


def test_a_suspect_is_not_named_while_its_node_waits_to_be_measured_again(tmp_path):
    write_fleet(tmp_path, 4, {0: {LINK: 2}})
    Record("n0", suspects=["0"]).fail(tmp_path / "h0", State.DEADLINE, "the deadline passed")
    verdict = check(tmp_path, status=1)
    assert (named(verdict), states(verdict)) == ({}, {("n0", ""): "deadline"})
    assert "not yet measured again: n0" in verdict["notes"][0]


def test_bad_files_are_unmeasured_and_stop_nothing(tmp_path):
    write_fleet(tmp_path, 8, {0: {LINK: 2}})
    whole = (tmp_path / "h1/run.csv").read_text()
    (tmp_path / "h1/run.csv").write_text(whole[:-60])
    (tmp_path / "h2/run.csv").rename(tmp_path / "h2/run.csv.partial")
    write_rows(tmp_path / "h3/run.csv", [row | {"host": "h3"} for row in recorded(3)[:20]])
    write_gpu(tmp_path / "h4/run.csv", 4, error_occurred="true", error_message="ECC")
    write_gpu(tmp_path / "newer.csv", 9, schema=2)
    (tmp_path / "h5/node.json").write_text("[]")
    (tmp_path / "check.json").write_text("")
    (tmp_path / "loop").symlink_to(tmp_path)
    verdict = check(tmp_path, status=1)
    assert causes(verdict) == {"h0": "slow_link"}
    expected = ["schema 2", "cut off", "did not finish", "ECC", "damaged", "lack: upload"]
    reasons = [entry["reason"] for entry in verdict["unmeasured"]]
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True)), reasons
    assert states(verdict)["h3", ""] == "incomplete"


def test_a_folder_without_results_is_refused(tmp_path):
    assert "has no results" in streamlap("fleet", "check", tmp_path, status=2)
    assert "No such file" in streamlap("fleet", "check", tmp_path / "absent", status=2)
    write_gpu(tmp_path / "a.csv", 0, host="")
    assert "on which host" in streamlap("fleet", "check", tmp_path, status=2)


def test_rows_that_are_not_judged_do_not_pass(tmp_path):
    write_gpu(tmp_path / "a.csv", 0, name="my_benchmark")
    assert states(check(tmp_path, status=1)) == {("h0", ""): "incomplete"}


def test_files_from_a_spreadsheet_and_json_are_read_like_our_own(tmp_path):
    ours = write_gpu(tmp_path / "a.csv", 0, gpu_uuid="GPU-1", link_width=16, host="'=a")
    saved = tmp_path / "b.csv"
    with ours.open(newline="") as source, saved.open("w", encoding="utf-8-sig") as target:
        target.write("A title\n")
        cells = (
            [re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", c) for c in row] for row in csv.reader(source)
        )
        csv.writer(target, delimiter=";").writerows(cells)
    (run,) = read_runs(saved)
    assert (run.host, run.uuid, run.link_width) == ("=a", "GPU-1", "16")
    assert read_runs(write_gpu(ours, 0))[0].times == run.times

    rows = [
        {"name": f"{name}/manual_time", "real_time": time * 1e3, "time_unit": "ns"}
        for name, (time,) in run.times.items()
    ]
    saved.write_text(json.dumps({"context": {"host_name": "b", "gpu": "G"}, "benchmarks": rows}))
    (from_json,) = read_runs(saved)
    assert (from_json.host, from_json.model) == ("b", "G")
    assert from_json.times == {name: pytest.approx(times) for name, times in run.times.items()}


def test_one_file_may_hold_a_whole_fleet(tmp_path):
    write_fleet(tmp_path, 5, {4: {LINK: 2}})
    joined = "".join(path.read_text() for path in sorted(tmp_path.glob("*/run.csv")))
    (tmp_path / "all.csv").write_text(joined)
    assert causes(check(tmp_path / "all.csv", status=1)) == {"h4": "slow_link"}


def test_the_page_and_the_node_list(tmp_path):
    fleet = write_fleet(tmp_path / "fleet", 8, {1: {LINK: 2}, 2: {"kernel": 2}})
    page, nodes = tmp_path / "out/fleet.html", tmp_path / "out/nodes"
    streamlap("fleet", "check", fleet, "--node-list", nodes, status=1)
    assert nodes.read_text() == "h1,h2\n"

    write_gpu(fleet / "h1/run.csv", 1, {LINK: 2}, host="<script>\x1b[2J h[0-9]")
    output = streamlap("fleet", "check", fleet, "--page", page, "--node-list", nodes, status=2)
    assert "not the name of one Slurm node" in output
    assert "\x1b" not in output
    html = page.read_text()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    drawing = base64.b64decode(re.search(r"base64,([^\"]+)", html)[1]).decode()
    assert all(title in drawing for title in ("upload", "both ways at once", "launch and wait"))


def test_a_small_simulated_fleet(tmp_path):
    path = Path(__file__).parents[2] / "validation" / "simulated_fleet.py"
    spec = importlib.util.spec_from_file_location("simulated_fleet", path)
    simulation = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(simulation)
    fleet = simulation.SimulatedFleet(tmp_path, simulation.Design(gpus=256))
    found, healthy_named = fleet.outcomes(fleet.survey())
    assert (len(found), healthy_named) == (22, 0)
    assert found["right_cause"].mean() >= 0.95, found
