defaults: [dpsgd]

_target_: dpfair.engine.rules.dpsgd_global.Global
z: 10.0
