# NQDEClassifier with one thing changed at a time. Needs what configs/classifiers.yaml needs.
#   twiqrnn run configs/classifiers_ablation.yaml --out runs/classifiers
experiment: classifiers
models: [nqde]
ablations:
  untrained: {epochs: 0}
  no forgetting: {forgets: false}
  no learnt clock: {clock: time}
  two layers: {layers: 2}
seeds: [0, 1, 2]
data:
  - JapaneseVowels
  - PLAID
  - ACSF1
  - ArrowHead
  - Covid3Month_disc
  - GunPoint
  - ItalyPowerDemand
  - OSULeaf
  - PickupGestureWiimoteZ
  - UnitTest
