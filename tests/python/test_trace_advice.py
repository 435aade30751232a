"""Walks the table of advice: what each row may name, that it is safe, and that it is reached."""

import re

import pytest
from simulated_program import ALL_REDUCE, DOWN, PAGEABLE_DOWN, PAGEABLE_UP, UP, Program
from support import FIXTURES, as_json, gpu_event, host_event

from streamlap.trace.advice import TABLE, Seen
from streamlap.trace.causes import FINDERS

ROWS = [(cause, row) for cause, rows in TABLE.items() for row in rows]
MIB = 2**20
# Words, and what a row must have seen to use them: any one of these signs.
NEEDS = {
    "DataLoader|num_workers": Seen.DATA_LOADER | Seen.LOADING | Seen.WORKERS,
    r"\.item\(": Seen.ITEM,
    "DDP|bucket_cap": Seen.DDP,
    "FSDP": Seen.FSDP,
    "(?i)torch|non_blocking|pin_memory|_stream\\b|record_function|empty_cache": Seen.PYTORCH
    | Seen.DATA_LOADER,
    "cuda(Malloc|Memcpy|Free|Stream)|NVTX": Seen.CUDA,
    "(?i)upload from|upload the|upload with|small uploads": Seen.UPLOAD | Seen.SMALL_UPLOAD,
    "(?i)download": Seen.DOWNLOAD | Seen.SMALL_DOWNLOAD,
    "These are first calls|first launch": Seen.FIRST,
    "start-up": Seen.FIRST | Seen.ONCE,
    "graph's|graphs'": Seen.GRAPH,
    "host function": Seen.HOST_FUNCTION,
    "CUDA_LAUNCH_BLOCKING": Seen.BLOCKING_LAUNCH,
    "Pipeline|streamlap_cuda": Seen.LARGE,
    "{name}": Seen.OPERATOR | Seen.WAITING | Seen.OWN_RANGE | Seen.OTHER_CALL,
}
# What a row tells the user to do, for which copies, and what it must then say as well.
SAFE = [
    (
        "non_blocking=True|cudaMemcpyAsync",
        Seen.DOWNLOAD,
        "pinned.*wait.*before reading|wait.*before reading",
    ),
    ("non_blocking=True|cudaMemcpyAsync", Seen.UPLOAD, "pinned.*Do not overwrite"),
    ("side stream", Seen.NOTHING, "wait_stream.*record_stream"),
    ("to the CPU", Seen.NOTHING, "wait .* before reading"),
    ("a CUDA graph", Seen.NOTHING, "captured with"),
    ("num_workers above", Seen.NOTHING, "divide its samples"),
    ("a stream\\.|one of their own|stream of its own|Make streams", Seen.NOTHING, "order|events"),
]


def test_the_table_has_every_cause():
    assert set(TABLE) == {finder.__name__ for finder in FINDERS}


@pytest.mark.parametrize(
    ("cause", "row"), ROWS, ids=lambda each: each if isinstance(each, str) else ""
)
def test_a_row_names_only_what_was_seen_and_is_safe_to_follow(cause, row):
    for words, signs in NEEDS.items():
        assert not re.search(words, row.text) or row.when & signs, words
    for action, copies, guard in SAFE:
        if re.search(action, row.text) and copies in row.when:
            assert re.search(guard, row.text), action
    if re.search("non_blocking|cudaMemcpyAsync", row.text):
        assert row.when & (Seen.UPLOAD | Seen.DOWNLOAD)


def within(name, category, action):
    def act(program):
        with program.range(name, category):
            action(program)

    return act


def work(program):
    program.work(3000)


def read_value(program):
    program.copy(PAGEABLE_DOWN, 4)


def waits(action):
    """The host's own time after a wait is what the wait exposes."""
    return lambda program: (action(program), program.work(900))


def loaded_upload(program):
    within("enumerate(DataLoader)", "user_annotation", lambda _: None)(program)
    program.copy(PAGEABLE_UP, 8 * MIB)


def blocking_launch(program):
    program.events[-2]["dur"] += 1006
    program.work(1300)


def locked_out(program):
    program.events.append(host_event("cudaHostAlloc", program.now - 2, 4000, thread=5))
    program.launch("kernel", 10, 7, call_length=4000)


def graph_launch(lengths):
    def act(program):
        program.launch("node", 10, 7, call_length=next(lengths, 5))
        program.events[-2]["name"] = "cudaGraphLaunch"

    return act


def host_function(program):
    program.call("cudaLaunchHostFunc")
    program.launch("kernel", 10, 7, held=3000)


def graph_with_holes(program):
    graph_launch(iter([]))(program)
    node = program.events[-1]
    program.events.append(node | {"ts": node["ts"] + 3000})
    program.launch("kernel", 10, 7, held=3020)


def host_faults(program):
    program.wait()
    program.events.append(gpu_event("gpu_memcpy", "Memcpy Unified DtoH", program.now + 10, 3000))
    program.work(3020)


def collective(name, framework="step"):
    return within(framework, "user_annotation", lambda program: program.launch(name, 900, 7))


def stages_with_waits(program):
    for name in (DOWN, UP):
        program.wait()
        program.launch(name, 1000, 7, bytes=40 * MIB)
    program.wait()


def behind_the_null_stream(program):
    program.follow(7, 13)
    program.launch(UP, 900, 13)
    program.follow(13, 7)


def once(action):
    return lambda program: len(program.events) < 4 and action(program)


def loops():
    """What a loop does beside its kernel, in plain CUDA and in PyTorch."""
    return [
        lambda program: program.copy(PAGEABLE_UP, 8 * MIB, call="cudaMemcpy"),
        lambda program: program.copy(PAGEABLE_DOWN, 8 * MIB),
        loaded_upload,
        waits(lambda program: program.copy(PAGEABLE_UP, 8, call="cudaMemcpy")),
        waits(lambda program: program.copy(PAGEABLE_DOWN, 512)),
        waits(lambda program: program.copy(UP, 40 * MIB, call="cudaMemcpy")),
        waits(lambda program: program.copy(DOWN, 40 * MIB, call="cudaMemcpy")),
        lambda program: program.launch(UP, 9000, 20, bytes=8 * MIB),
        blocking_launch,
        Program.free,
        lambda program: program.free("cudaFreeHost"),
        waits(within("aten::item", "cpu_op", read_value)),
        waits(within("aten::nonzero", "cpu_op", read_value)),
        waits(read_value),
        waits(Program.wait),
        waits(lambda program: program.poll("cudaStreamQuery")),
        host_faults,
        host_function,
        graph_with_holes,
        collective(ALL_REDUCE, "DistributedDataParallel.forward"),
        collective("ncclDevKernel_AllGather", "FSDP::pre_forward"),
        collective("ncclDevKernel_AllGather"),
        collective("ncclDevKernel_SendRecv"),
        within("enumerate(DataLoader)#_SingleProcess", "user_annotation", work),
        within("enumerate(DataLoader)#_MultiProcessing", "user_annotation", work),
        within("aten::unflatten_dense_tensors", "cpu_op", work),
        within("recv_requests", "user_annotation", work),
        once(within("tokenize {0}", "user_annotation", work)),
        work,
        once(work),
        lambda program: program.call("cudaMalloc", 3000),
        lambda program: program.call("cudaHostAlloc", 3000),
        lambda program: program.call("cudaMallocAsync", 3000),
        lambda program: program.call("cudaGraphInstantiate", 3000),
        graph_launch(iter([9000])),
        graph_launch(iter([3000] * 6)),
        locked_out,
        once(lambda program: program.launch("another", 10, 7, call_length=9000)),
        lambda program: program.launch("kernel", 10, 7, call_length=3000),
        lambda program: [(program.launch("tiny", 2, 7), program.work(30)) for _ in range(80)],
        stages_with_waits,
        behind_the_null_stream,
    ]


def test_every_row_is_reached_by_a_profile_that_shows_what_it_names(tmp_path):
    findings = []
    for pytorch in (False, True):
        for act in loops():
            program = Program(pytorch)
            for _ in range(6):
                program.launch("kernel", 1000, 7)
                act(program)
            found = program.trace(tmp_path)["findings"]
            shown, said = str(program.events), " ".join(each["advice"] for each in found)
            for word, evidence in (
                ("DataLoader", "DataLoader"),
                (".item()", "aten::item"),
                ("DDP", "DistributedDataParallel"),
                ("FSDP", "FSDP"),
                ("ownload", "DtoH"),
                ("Upload", "HtoD"),
            ):
                assert word not in said or evidence in shown
            findings += found
    program = Program(one_connection=True)
    for stream in range(13, 17):
        for name in (UP, "kernel", DOWN):
            program.launch(name, 1000, stream)
    findings += program.trace(tmp_path)["findings"]
    for cause in ("page_faults", "few_chunks"):
        findings += as_json("trace", FIXTURES / f"{cause}.sqlite")["findings"]

    assert all(each["advice"] for each in findings)
    unreached = [
        row.text
        for cause, row in ROWS
        if not any(
            each["cause"] == cause and row.text.split("{name}")[-1] in each["advice"]
            for each in findings
        )
    ]
    assert unreached == []
