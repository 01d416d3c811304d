import numpy as np
import pytest

import twiqrnn
from twiqrnn import InputError
from twiqrnn.schemas import Settings, load_config

CELL = twiqrnn.LineCell(1, 1, 1)
GOOD = {"cell": CELL, "theta": CELL.initial_theta(), "x": np.zeros((2, 3, 1))}
OTHER_STATE = twiqrnn.State(np.eye(4)[None] / 4, np.eye(2)[:1], np.zeros(1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": [[[0.0], [np.nan]]]}, r"x\[0, 1, 0\] is NaN"),
        ({"x": [[[1.5]]]}, r"\[-1, 1\].*1.5"),
        ({"x": np.zeros(5)}, r"\(batch, steps, features\)"),
        ({"x": np.zeros((1, 0, 1))}, "none of them 0"),
        ({"x": [[["a"]]]}, "x must be an array of real numbers"),
        ({"x": np.zeros((1, 1, 1), complex)}, "real numbers"),
        ({"theta": np.zeros(3)}, r"theta must have shape \(2, 2, 3\)"),
        ({"theta": np.full((2, 2, 3), np.inf)}, "theta holds"),
        ({"rate": 1.2}, "Bernoulli rate"),
        ({"rate": -0.1, "gating": "poisson"}, "negative"),
        ({"rate": np.nan}, "rate holds NaN"),
        ({"rate": np.inf, "gating": "clock"}, "at most 1e"),
        ({"rate": [1, 1]}, r"broadcast to \(batch, steps\) = \(2, 3\)"),
        ({"gating": "euler"}, "gating must be one of"),
        ({"gating": "clock", "readout": "probe"}, "needs gating 'bernoulli'"),
        ({"shots": 0}, "shots must be a whole number"),
        ({"shots": 10, "rate": 0, "readout": "probe"}, "at step 0 none did"),
        ({"shots": 10**7, "x": np.zeros((1, 1000, 1))}, "records=False"),
        ({"shots": 10, "seed": -1}, "seed must be"),
        ({"state": OTHER_STATE}, "state.memory"),
        ({"cell": print}, "must be a twiqrnn.Cell"),
        ({"cell": twiqrnn.IsingCell(20, 3), "theta": np.zeros((1, 23, 3))}, "too large for memory"),
        ({"cell": twiqrnn.IsingCell(6, 6), "theta": np.zeros((1, 12, 3))}, "trotter_steps"),
    ],
)
def test_run_names_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        twiqrnn.run(**GOOD | change)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_memory": 0}, "n_memory"),
        ({"depth": 1.5}, "depth"),
        ({"fields": [1, 2]}, r"fields .* \(6,\)"),
        ({"couplings": np.triu(np.ones((6, 6)), 1)}, "lower triangular or symmetric"),
    ],
)
def test_a_cell_names_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        twiqrnn.IsingCell(**settings)


class Inner(Settings):
    depth: int = 1


class Outer(Settings):
    seed: int = 0
    spelling: str = ""
    cell: Inner = Inner()


def test_overrides_beat_the_file(tmp_path):
    (tmp_path / "c.yaml").write_text("seed: 3\ncell: {depth: 2}")
    assert load_config(Outer, tmp_path / "c.yaml", ["cell.depth=5"]) == Outer(
        seed=3, cell={"depth": 5}
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cell: {depht: 2}", r"cell.depht: unknown key \(did you mean depth"),
        ("seed: many", "seed: Input should be a valid integer"),
        ("seed: [", "not valid YAML"),
        ("- 1", "key: value"),
        ("seed: &a [*a, *a]", "the limit for a config"),
        ("seed: !!python/name:os.getcwd", "not valid YAML"),
    ],
)
def test_a_config_names_the_cause(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_config(Outer, tmp_path / "c.yaml")


@pytest.mark.parametrize("text", ["%d.%m.%Y", ",", "# sold"])
def test_an_override_needs_no_yaml_quoting(text):
    assert load_config(Outer, None, [f"spelling={text}"]).spelling == text
