_target_: modules.Baseline
gelu: false
