_target_: dpfair.fairness.mitigations.reweighing.Reweighing
share: 0.05
largest_weight: 4.0
