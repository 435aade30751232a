import subprocess

from streamlap.report import snippets


def cached(build, name):
    lines = (build / "CMakeCache.txt").read_text().splitlines()
    return next((line.split("=", 1)[1] for line in lines if line.startswith(f"{name}:")), None)


def check_syntax(root, build, *arguments):
    libcudacxx = cached(build, "libcudacxx_headers")
    folders = [root / "include", libcudacxx, f"{libcudacxx}/.."]
    return subprocess.run(
        [cached(build, "CMAKE_CXX_COMPILER"), "-std=c++20", "-fsyntax-only", *arguments]
        + [f"-I{folder}" for folder in folders],
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_code_that_the_report_advises_compiles(root, build, bench, tmp_path):
    paced = {"name": "p/streams:3", "schedule": "paced", "memory": "pinned", "variant": ""}
    paced |= {"streams": 3, "chunks": 32, "label": "paced, down at 27.5 GB/s"}
    plans = [paced | {"schedule": schedule} for schedule in ("paced", "auto", "auto_replayable")]
    codes = [*map(snippets.pipeline_code, plans), snippets.loop_code(paced)]
    (tmp_path / "advice.cpp").write_text(
        "#include <streamlap/streamlap.hpp>\nusing namespace streamlap;\nusing T = float;\n"
        "void launch_kernel(const T*, T*, size_t, cudaStream_t);\n"
        "const auto launch = [](Launch, Span<const T>, Span<T>) {};\n"
        "size_t n;\nT *d_in, *d_out;\ncudaStream_t* streams;\n"
        + "".join(
            f"void use{number}({array} in, {array} out) {{\n{code}\n}}\n"
            for number, code in enumerate(codes)
            for array in ["T*" if "d_in" in code else "PinnedBuffer<T>&"]
        )
    )
    result = check_syntax(root, build, tmp_path / "advice.cpp")
    assert result.returncode == 0, result.stderr


def test_the_compiler_refuses_a_misused_pipeline_in_our_words(root, build, bench):
    result = check_syntax(root, build, "-DMISUSE", root / "tests/programs/misused_pipeline.cpp")
    errors = "\n".join(line for line in result.stderr.splitlines() if "error" in line)
    for cause in (
        "not of the type that the pipeline declares",
        "an output of the pipeline is given as const",
        "a temporary that owns its values",
        "the launch must take a Launch",
        "a run takes every array",
    ):
        assert cause in errors
