_target_: dpfair.data.builtin.mnist.Mnist
encoding: default
eights: 0.09
