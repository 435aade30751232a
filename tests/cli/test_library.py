import subprocess


def cached(build, name):
    lines = (build / "CMakeCache.txt").read_text().splitlines()
    return next((line.split("=", 1)[1] for line in lines if line.startswith(f"{name}:")), None)


def test_the_compiler_refuses_a_misused_pipeline_in_our_words(root, build, bench):
    libcudacxx = cached(build, "libcudacxx_headers")
    folders = [root / "include", libcudacxx, f"{libcudacxx}/.."]
    result = subprocess.run(
        [cached(build, "CMAKE_CXX_COMPILER"), "-std=c++20", "-fsyntax-only", "-DMISUSE"]
        + [f"-I{folder}" for folder in folders]
        + [root / "tests/programs/misused_pipeline.cpp"],
        capture_output=True,
        text=True,
        check=False,
    )
    errors = "\n".join(line for line in result.stderr.splitlines() if "error" in line)
    for cause in (
        "not of the type that the pipeline declares",
        "an output of the pipeline is given as const",
        "a temporary that owns its values",
        "the launch must take a Launch",
        "a run takes every array",
    ):
        assert cause in errors
