_target_: dpfair.models.cnn.CNN
hidden: [32, 16]
activation: tanh
