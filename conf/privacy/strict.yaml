defaults: [default]

epsilon: 0.1
