defaults: [default]

epsilon: 10.0
