defaults:
  - _self_
  - dataset: compas
  - model: mlp
  - optimizer: dpsgd
  - privacy: default
  - fairness: none
  - metrics: default
  - experiment: null

out: null
seed: 0
folds: 1
fold: null
device: auto
workers: null
data_dir: null
samples: null
search_seed: null
dry_run: false
compare: true
report: null
