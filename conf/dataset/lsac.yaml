_target_: dpfair.data.builtin.lsac.Lsac
encoding: default
target: pass_bar
positive: Passed
groups: [sex]
group_features: false
smoothing: 0.0
