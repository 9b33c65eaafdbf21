_target_: brier.Brier
