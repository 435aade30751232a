import json

import pytest

AMOUNTS = {"--up": "512MiB", "--down": "256MiB", "--kernel": "0.3ms"}


@pytest.fixture
def advise(program, root):
    def run(changes, status=0):
        flags = {"--profile": root / "results/h100/profile.json"} | AMOUNTS | changes
        return program("streamlap-advise")(
            *(part for pair in flags.items() for part in pair), status=status
        )

    return run


@pytest.mark.parametrize("profile", ["results/h100/profile.json", "tests/fixtures/profile1.json"])
def test_json_has_the_schedule_and_both_times(advise, root, profile):
    advice = json.loads(advise({"--format": "json", "--profile": root / profile}).stdout)
    assert advice.keys() >= {"schedule", "streams", "chunks", "predicted_us", "serial_us", "limit"}
    assert advice["chunks"] > 1
    assert advice["predicted_us"] < advice["serial_us"]


def test_it_says_when_streams_cannot_help_and_that_it_predicts(advise):
    output = advise({"--kernel": "20s"}).stdout
    assert output.startswith("Streams cannot help: the kernel")
    assert "Prediction" in output


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"--up": "512"}, "--up: '512' has no unit"),
        ({"--kernel": "-3ms"}, "is negative"),
        ({"--profile": __file__}, "not a profile's JSON"),
        ({"--profile": "/"}, "Is a directory"),
        ({"--format": "xml"}, "--format"),
    ],
)
def test_bad_input_exits_2_with_its_cause(advise, changes, cause):
    assert cause in advise(changes, status=2).stderr
