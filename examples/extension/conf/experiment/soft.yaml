# Does soft clipping cost the minority less than DPSGD does?
set:
  dataset: two_rules
  metrics: brier
  privacy.epsilon: 1
  optimizer.steps: 100
  optimizer.lr: 0.05

grid:
  optimizer: [sgd, dpsgd, soft_clip]
  optimizer.gain: [1, 4]
  model: [mlp, residual]
  seed: range(3)
