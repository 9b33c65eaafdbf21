defaults: [sgd]

_target_: dpfair.engine.rules.dpsgd.DPSGD
lr: 0.02
clip: 3.0
