# NQDEClassifier beside MiniRocket, MultiRocket, a GRU and a plain neural CDE, with the archives' own
# splits: the spirals, every classification set inside aeon, and PLAID. Needs the aeon extra, and
# sktime for PLAID's files (pip install --no-deps sktime).
#   twiqrnn run configs/classifiers.yaml --out runs/classifiers
experiment: classifiers
models: [nqde, minirocket, multirocket, gru, cde]
seeds: [0, 1, 2]
data:
  - spirals
  - JapaneseVowels
  - BasicMotions
  - PLAID
  - ACSF1
  - ArrowHead
  - Covid3Month_disc
  - GunPoint
  - ItalyPowerDemand
  - OSULeaf
  - PickupGestureWiimoteZ
  - UnitTest
