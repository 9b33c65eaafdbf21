_target_: dpfair.data.builtin.compas.Compas
encoding: default
target: is_recid
positive: "1"
groups: [sex]
group_features: false
smoothing: 0.0
