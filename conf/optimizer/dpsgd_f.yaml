defaults: [dpsgd]

_target_: dpfair.engine.rules.dpsgd_f.GroupClipping
count_noise: null
