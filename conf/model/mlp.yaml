_target_: dpfair.models.mlp.MLP
hidden: [32]
activation: tanh
init: torch
single_logit: false
