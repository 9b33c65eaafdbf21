_target_: dpfair.data.builtin.adult.Adult
encoding: default
target: income
positive: ">50K"
groups: [sex]
group_features: false
smoothing: 0.0
split: demelius
