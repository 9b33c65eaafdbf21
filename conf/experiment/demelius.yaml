# Demelius et al.: SGD, DPSGD and DPSGD-Global-Adapt over one grid. SGD has no clip, hence 128 + 384 + 384 settings.
set:
  folds: 5
  model: mlp
  model.init: torch
  model.single_logit: false
  optimizer.schedule: constant
  optimizer.sampling: whole_epochs
  privacy.epsilon: 5
  privacy.delta: 1.0e-5
  privacy.accountant: rdp

options:
  model/mlp: {hidden: [256, 256]}
  model/cnn: {hidden: [32, 16]}
  optimizer/dpsgd_global_adapt: {z: 100, tolerance: 1, adapt_rate: 0.1, count_noise: null}

grid:
  optimizer: [sgd, dpsgd, dpsgd_global_adapt]
  optimizer.lr: [1.0e-4, 1.0e-3, 1.0e-2, 0.1]
  optimizer.batch_size: [256, 512]
  optimizer.epochs: [5, 10, 20, 40]
  optimizer.update: [sgd, adam]
  optimizer.clip: [0.01, 0.1, 1]
  model.activation: [tanh, relu]

datasets:
  adult, lsac, compas, acs_employment, mnist, celeba:
    set: {dataset.encoding: demelius}
  # The same 50 of the 128 settings for every method, each with every clip: 50 + 150 + 150.
  acs_employment, mnist, celeba:
    search:
      samples: 50
      over: [optimizer.lr, optimizer.batch_size, optimizer.epochs, optimizer.update, model.activation]
  mnist, celeba:
    set: {model: cnn, privacy.delta: 1.0e-6}
