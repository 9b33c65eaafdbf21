"""Numbers that every device's kernels must agree on."""

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam, as in PyTorch
SPLITMIX = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # Steele, Lea and Flood 2014
