# Every method across budgets and bounds, with everything inside epsilon. Each is tried with two recipes.
set:
  dataset: adult
  optimizer: dpsgd
  optimizer.update: adam
  optimizer.schedule: linear
  optimizer.batch_size: 1024
  optimizer.steps: 600
  optimizer.sampling: exact
  privacy.delta: 1.0e-5
  privacy.accountant: pld

options:
  dataset/adult: {split: official}
  model/mlp: {hidden: [32], activation: tanh, init: torch, single_logit: false}

grid:
  # For heavy noise: few weights, a short clip, and neighbouring steps that learn from each other.
  - &sturdy
    model: logistic
    optimizer.lr: 0.06
    optimizer.clip: 1
    dataset.smoothing: 0.5
    privacy.epsilon: [0.1, 0.3, 1, 3]
    seed: range(10)
  - &roomy {<<: *sturdy, model: mlp, optimizer.lr: 0.02, optimizer.clip: 3, dataset.smoothing: 0}
  - {<<: *sturdy, optimizer: &rules [dpsgd_global, dpsgd_global_adapt, dpsgd_f, dpsgd_auto, dpsgd_bounded]}
  - {<<: *roomy, optimizer: *rules}
  - {<<: *sturdy, fairness: &mitigations [reweighing, rate_constraint, thresholds, reject_option],
     fairness.bound: &bounds [0.01, 0.03, 0.05, 0.1]}
  - {<<: *roomy, fairness: *mitigations, fairness.bound: *bounds}
  # What privacy costs is measured against this.
  - {<<: *roomy, optimizer: sgd, optimizer.lr: 0.003}
