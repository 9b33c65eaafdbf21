defaults: [dpsgd]

_target_: dpfair.engine.rules.dpsgd_bounded.BoundedAdaptive
lowest_clip: 1.0
tolerance: 2.5
quantile: 0.5
adapt_rate: 0.2
count_noise: null
