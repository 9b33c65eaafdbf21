_target_: dpfair.fairness.mitigations.rate_constraint.RateConstraint
metric: parity
bound: 0.05
price_rate: 0.1
damping: 4.0
sharpness: 2.0
margin: 0.005
count_noise: null
