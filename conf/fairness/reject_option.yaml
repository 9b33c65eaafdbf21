_target_: dpfair.fairness.mitigations.reject_option.RejectOption
metric: parity
bound: 0.05
share: null
privileged: null
accounted: true
