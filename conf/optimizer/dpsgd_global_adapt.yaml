defaults: [dpsgd]

_target_: dpfair.engine.rules.dpsgd_global_adapt.GlobalAdapt
z: 10.0
tolerance: 1.0
adapt_rate: 0.1
count_noise: null
