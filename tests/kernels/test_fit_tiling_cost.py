"""The fit of the loss's cost model, on made-up timings whose constants are known."""

import numpy as np
import pandas as pd
import pytest

from fit_tiling_cost import PROBLEM, CostModel, all_errors, fit, main, read_shapes


@pytest.fixture(scope="module")
def model(build):
    if not (build / "libstreamlap_tiling_cost.so").exists():
        pytest.skip("streamlap_tiling_cost is not built")
    return CostModel(build)


@pytest.fixture(scope="module")
def truth(model):
    """Each constant is 1.5 times the present one, or two thirds of it."""
    return model.present * 1.5 ** np.random.default_rng(0).choice([-1, 1], len(model.present))


def timings(model, constants, shapes, noise=0.0, gradients=(0, 1), seed=1):
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(shapes):
        channels, multiple = round(512 ** random.random()), random.choice([1, 4])
        pixels = multiple * round((14e6 / channels / multiple) ** random.random())
        problem = (132, 227 << 10, channels, pixels, random.choice(gradients))
        # The model is not meant to predict a shape's own factor.
        costs = model.costs(problem, constants) * random.uniform(500, 2000)
        times = costs * random.lognormal(0, noise, len(costs))
        rows += [(*problem, *row) for row in zip(model.tilings(problem), times, strict=True)]
    return pd.DataFrame(rows, columns=[*PROBLEM, "tiling", "time_us"])


def save(rows, folder):
    rows.to_csv(folder / "tilings.csv", index=False)
    return folder / "tilings.csv"


def test_the_constants_are_found_again_despite_noise_and_disturbed_timings(model, truth, tmp_path):
    rows = timings(model, truth, 100, noise=0.01)
    rows.loc[::50, "time_us"] *= 2
    shuffled = rows.sample(frac=1, random_state=0)
    fitted = fit(model, read_shapes(model, [save(shuffled, tmp_path)]))
    # Some hardly affect a ranking, such as the hinges of one row, which memory time hides.
    assert np.isclose(fitted, truth, rtol=0.1, atol=0).sum() >= 0.75 * len(truth)

    unseen = read_shapes(model, [save(timings(model, truth, 50, seed=2), tmp_path)])
    assert all_errors(model, unseen, fitted).std() < 0.002
    assert all_errors(model, unseen, model.present).std() > 0.02


def test_constants_that_a_recording_does_not_use_keep_their_values(model, truth, tmp_path):
    rows = timings(model, truth, 8, gradients=[0])
    changes = fit(model, read_shapes(model, [save(rows, tmp_path)])) / model.present
    assert changes[["store" in name for name in model.names]] == pytest.approx(1)
    assert changes[model.names.index("load_per_read")] != pytest.approx(1, abs=0.1)


def test_the_report_has_both_errors_and_the_table(model, truth, build, tmp_path, capsys):
    main([str(save(timings(model, truth, 16), tmp_path)), f"--build={build}"])
    lines = capsys.readouterr().out.splitlines()
    present, fitted, present_held_out, fitted_held_out = (
        float(line.split("|")[3].strip(" %")) for line in lines if "%" in line
    )
    assert fitted < present / 10
    assert fitted < fitted_held_out < present_held_out / 2
    assert [line.split('"')[1] for line in lines if "// was" in line] == model.names


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.iloc[:-1], "cut short"),
        (lambda rows: rows.assign(tiling="new/" + rows["tiling"]), "another version"),
        (lambda rows: rows.assign(time_us=None), "missing or not positive"),
        (lambda rows: rows.assign(channels=0), "missing or not positive"),
        (lambda rows: rows.drop(columns="time_us"), "time_us"),
        (lambda rows: rows.iloc[:0], "at least two shapes"),
    ],
)
def test_a_bad_recording_is_refused(model, build, tmp_path, spoil, message):
    recording = save(spoil(timings(model, model.present, 3)), tmp_path)
    with pytest.raises(SystemExit, match=message):
        main([str(recording), f"--build={build}"])
