defaults: [sgd]

_target_: dpfair.engine.rules.dpsgd.DPSGD
clip: 1.0
