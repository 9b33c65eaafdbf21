# Pannekoek and Spigler: S-NN, F-NN, DP-NN and DPF-NN. Without privacy there is no budget, hence 2 + 2 x 16 settings.
set:
  dataset: adult
  dataset.encoding: pannekoek
  model: small_mlp
  optimizer.update: adam
  optimizer.lr: 1.0e-3
  optimizer.schedule: constant
  optimizer.batch_size: 20
  optimizer.epochs: 20
  optimizer.sampling: exact
  optimizer.clip: 1
  privacy.accountant: rdp

options:
  model/small_mlp: {hidden: [6, 6], activation: relu, init: glorot, single_logit: true}
  # As in the paper, the reject option is fitted on exact counts, outside epsilon.
  fairness/reject_option: {metric: parity, bound: 0.05, privileged: [Male], accounted: false}

grid:
  optimizer: [sgd, dpsgd]
  fairness: [none, reject_option]
  privacy.epsilon: [0.1, 1, 10, 100]
  privacy.delta: [1.0e-2, 1.0e-3, 1.0e-4, 1.0e-5]
  seed: range(10)
