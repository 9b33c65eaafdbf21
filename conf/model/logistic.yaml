_target_: dpfair.models.logistic.Logistic
