_target_: two_rules.TwoRules
rows: 8000
minority: 0.1
