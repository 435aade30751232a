"""The few lines of code that run a row's plan."""

import re
from typing import Any

from streamlap.report.choices import is_python

_PACE = re.compile(r"down at (\d+(?:\.\d+)?) GB/s")


def _options(case: Any) -> str | None:
    """Those of a `Pipeline`. None for a plan that the benchmark's author made."""
    schedule = case["schedule"]
    if schedule in ("auto", "auto_replayable"):
        return "" if schedule == "auto" else ".replayable = true"
    has_spec = "/streams:" in case["name"] or schedule in ("zero_copy", "pieces")
    if not (has_spec and case["streams"] > 0 and case["chunks"] > 0):
        return None
    fields = {"schedule": f"Schedule::{schedule}", "memory": f"Memory::{case['memory']}"}
    fields |= {count: f"{case[count]:.0f}" for count in ("streams", "chunks")}
    if pace := _PACE.search(case["label"]):
        fields["download_gbps"] = pace[1]
    spec = ", ".join(f".{field} = {value}" for field, value in fields.items())
    return f".plan = PlanSpec{{{spec}}}"


def pipeline_code(case: Any) -> str:
    if is_python(case):
        return f"results = streamlap_cuda.pipeline(function, like={case['variant']})(*arrays)"
    options = _options(case)
    if options is None:
        return ""
    lines = [f"PipelineOptions options{{\n    {options}}};"] if options else []
    lines += [
        f'Pipeline pipeline(n, In<T>("in"), Out<T>("out"), {"options, " if options else ""}'
        "launch);  // your arrays and your launch",
        "pipeline.run(in, out);  // PinnedBuffer<T> is pinned, and std::vector<T> pageable",
    ]
    return "\n".join(lines)


def loop_code(case: Any) -> str:
    """The `depth` schedule in plain CUDA."""
    return f"""\
// For one pinned input and one pinned output, with no halo.
constexpr size_t n_streams = {case["streams"]:.0f}, n_chunks = {case["chunks"]:.0f};
for (size_t chunk = 0; chunk < n_chunks; ++chunk) {{
  const size_t at = n * chunk / n_chunks, count = n * (chunk + 1) / n_chunks - at;
  cudaStream_t stream = streams[chunk % n_streams];
  cudaMemcpyAsync(d_in + at, in + at, count * sizeof(T), cudaMemcpyHostToDevice, stream);
  launch_kernel(d_in + at, d_out + at, count, stream);
  cudaMemcpyAsync(out + at, d_out + at, count * sizeof(T), cudaMemcpyDeviceToHost, stream);
}}
cudaDeviceSynchronize();"""
