_target_: dpfair.data.builtin.celeba.Celeba
encoding: default
target: Male
groups: [Eyeglasses]
