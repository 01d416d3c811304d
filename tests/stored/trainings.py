"""The trainings that version 0.1.0 left in ``resumed/`` after two iterations, and then finished."""

import numpy as np

import twiqrnn
from twiqrnn.circuits.config import device_config
from twiqrnn.training import SPSA, Objective, optimise

X = np.linspace(-0.9, 0.9, 8)[None, :, None]
Y = X[..., 0] ** 2


def by_spsa(**options):
    def run(model, **more):
        optimise(Objective(model, X, Y, 0.5, patterns=2, **options), SPSA(), seed=3, **more)

    return run


TRAININGS = {
    "train": lambda model, **more: twiqrnn.train(model, X, Y, weight=Y > 0.1, linear=X, **more),
    "lbfgs": lambda model, **more: optimise(Objective(model, X, Y), **more),
    "shots": by_spsa(shots=100),
    "chip": by_spsa(device=device_config("fake_manila", shots="exact")),
}


def trained(name, iterations, checkpoint, callback=None):
    model = twiqrnn.QRNN(twiqrnn.LineCell(1, 1, 1))
    TRAININGS[name](model, iterations=iterations, checkpoint=checkpoint, callback=callback)
    return model.theta.flatten().tolist()
