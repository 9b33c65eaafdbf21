_target_: made_up.Noise
shape: [98]
classes: 2
rows: 30000
