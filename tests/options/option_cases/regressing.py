"""`OpenNQDE` and the regressor."""

import contextlib
import io
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from option_table import acts, refused

from option_cases import afresh, command
from twiqrnn import NQDERegressor
from twiqrnn.data.case_files import read_cases
from twiqrnn.nqde import OpenNQDE

X = np.random.default_rng(0).normal(size=(8, 1, 6))
PATHS, TIMES = torch.tensor(X[:2, :, :3]).mT, torch.tensor([0, 0.1, 2])


def evolved(**options):
    return OpenNQDE(1, **{"blocks": 2, "seed": 0} | options)(PATHS, TIMES)


OF_FORGETTING = {"memory": (2, 3), "forgets": False}
acts("nqde.OpenNQDE", evolved, n_outputs=1, pooled=True, blocks=3, layers=1, width=3, seed=1)
acts("nqde.OpenNQDE", evolved, clock="time", **OF_FORGETTING)
refused("nqde.OpenNQDE", partial(evolved, clock="none"), **OF_FORGETTING)
refused("nqde.OpenNQDE", evolved, width=None)
model, ROWS = OpenNQDE(1, blocks=2, seed=0), {"times": TIMES, "lengths": torch.tensor([1, 3])}
acts("OpenNQDE.forward", partial(model, PATHS), **ROWS)
acts(
    "OpenNQDE.stream",
    lambda **options: model.stream(PATHS, **options)[0],
    **ROWS,
    state=model.stream(PATHS)[1],
)


def fitted(**options):
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stderr(io.StringIO()) as bar:
        patch.setenv("FORCE_COLOR", "1")
        patch.setenv("TERM", "xterm")
        found = NQDERegressor(**{"blocks": 2, "epochs": 2} | options).fit(X, X[:, 0])
    return found.predict(X), "Training" in bar.getvalue()


acts("NQDERegressor", fitted, per_step=False, blocks=3, layers=1, width=3, epochs=3, batch_size=2)
acts("NQDERegressor", fitted, learning_rate=0.1, validation_fraction=0.5, weight_decay=0)
acts("NQDERegressor", fitted, members=2, dropout=0.3, random_state=1, verbose=True)
acts(
    "NQDERegressor.score",
    lambda **options: NQDERegressor(blocks=2, epochs=1).fit(X, X).score(X, X, **options),
    sample_weight=np.arange(8),
)
TABLE = pd.DataFrame({"case": np.arange(48) // 6, "x": X.ravel(), "y": np.sin(X.ravel())})
TABLE["target"] = np.cos(TABLE["x"])
acts(
    "data.case_files.read_cases",
    lambda **options: read_cases(TABLE.iloc[:, :3], **options).layout.columns,
    targets=["y"],
)


@afresh
def regressed(**flags):
    TABLE.to_csv("cases.csv", index=False)
    Path("half.yaml").write_text("test_fraction: 0.5")
    return command("regress cases.csv --out out --set model.epochs=1", **flags)


acts("twiqrnn regress", regressed, target="y", test="cases.csv", seed=1, config="half.yaml")
acts("twiqrnn regress", regressed, set="model.layers=1")
refused("twiqrnn regress", partial(regressed, config="half.yaml"), test="cases.csv")
