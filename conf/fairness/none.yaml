_target_: dpfair.fairness.mitigation.Mitigation
