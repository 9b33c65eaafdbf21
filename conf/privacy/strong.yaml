defaults: [default]

epsilon: 1.0
