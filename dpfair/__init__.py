"""Train under differential privacy, measure what it costs each group, and win the cost back."""
