_target_: dpfair.fairness.mitigations.thresholds.Thresholds
metric: parity
bound: 0.05
share: null
