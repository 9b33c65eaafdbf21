_target_: dpfair.privacy.budget.Privacy
epsilon: 5.0
delta: 1.0e-5
accountant: pld
