_target_: dpfair.fairness.metrics.Metrics
