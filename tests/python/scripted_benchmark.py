"""Stands in for streamlap-bench: `scripted_benchmark.py FOLDER [flags]`.

FOLDER/script says, a line for each, what is wrong with which GPU: `n1/0 slow`, or `n1/* hang`.
FOLDER/calls gets a line for each call.
"""

import os
import re
import signal
import sys
import time

TIMES = {
    "link/h2d/pinned/size:268435456": 5400,
    "link/d2h/pinned/size:268435456": 5200,
    "link/duplex/pinned/size:268435456": 7500,
    "link/h2d/pageable/size:16777216": 2800,
    "kernel/vector_sum/plain/size:67108864": 257,
    "sync/wait/stream/length_us:0": 11,
}


def misbehave(fault):
    if fault == "hang":
        time.sleep(600)
    if fault == "kill_job":
        os.kill(os.getppid(), signal.SIGKILL)
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "no_driver":
        print("error: no usable GPU: no NVIDIA driver is loaded", file=sys.stderr)
        sys.exit(3)
    if fault == "silent":
        sys.exit(0)


def slowdown(fault, name, out):
    slow = {
        "slow": name.startswith("link/"),
        "slow_once": name.startswith("link/") and out.endswith(".1.csv"),
        "switch": ".together" in out,
        "remote": ".remote" in out,
    }
    if fault == "marginal" and name.startswith("kernel/"):
        return 1.09
    return 2 if slow.get(fault) else 1


def main(folder, *words):
    flags = dict(word.partition("=")[::2] for word in words)
    node, gpu = os.environ.get("SLURMD_NODENAME", "local"), os.environ["CUDA_VISIBLE_DEVICES"]
    out = flags["--benchmark_out"]
    with open(f"{folder}/calls", "a") as calls:  # noqa: PTH123 (pathlib is slow to import)
        cpus = sorted(os.sched_getaffinity(0))
        print(repr((node, out.rpartition("/.")[2], cpus, os.getpid(), words)), file=calls)
    with open(f"{folder}/script") as script:  # noqa: PTH123
        faults = dict(map(str.split, script))
    fault = faults.get(f"{node}/{gpu}") or faults.get(f"{node}/*")
    misbehave(fault)
    error = "true,upload differs at 7" if fault == "wrong" else "false,"
    skipped = '"needs 2 GiB of host memory, and 1 GiB is available"' if fault == "cramped" else ""
    with open(out, "w") as file:  # noqa: PTH123
        file.write("name,real_time,time_unit,error_occurred,error_message,run_id,host,gpu,")
        file.write("gpu_uuid,gpu_numa_node,skipped\n")
        for name, usual in TIMES.items():
            if re.search(flags["--benchmark_filter"], name):
                file.write(
                    f"{name},{usual * slowdown(fault, name, out)},us,{error},{os.getpid()},"
                    f"same.hostname,Scripted,GPU-{node}-{gpu},{int(gpu) % 2},{skipped}\n"
                )
    sys.exit(fault == "wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
