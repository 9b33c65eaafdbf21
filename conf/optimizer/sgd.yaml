_target_: dpfair.engine.optimizer.Optimizer
update: adam
lr: null
schedule: linear
batch_size: 1024
epochs: null
steps: 600
sampling: exact
