defaults: [dpsgd]

_target_: dpfair.engine.rules.dpsgd_auto.Automatic
stability: 0.01
