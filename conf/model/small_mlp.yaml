# Pannekoek and Spigler's 6-6-1 network, with Keras's defaults.
_target_: dpfair.models.mlp.MLP
hidden: [6, 6]
activation: relu
init: glorot
single_logit: true
