# RED-CNN (Chen et al., 2017): five convolutions without padding, five transposed ones that restore
# the size, and three skip connections. At stride 1, a transposed convolution is a convolution with
# a padding of kernel - 1. Images and patches must be at least 21 x 21 pixels.
model:
  layers:
    - {type: conv, name: conv1, channels: 96, kernel: 5, padding: 0}
    - {type: relu}
    - {type: conv, name: conv2, channels: 96, kernel: 5, padding: 0}
    - {type: relu, name: outer}
    - {type: conv, name: conv3, channels: 96, kernel: 5, padding: 0}
    - {type: relu}
    - {type: conv, name: conv4, channels: 96, kernel: 5, padding: 0}
    - {type: relu, name: inner}
    - {type: conv, name: conv5, channels: 96, kernel: 5, padding: 0}
    - {type: relu}

    - {type: conv, name: tconv1, channels: 96, kernel: 5, padding: 4}
    - {type: add, from: [inner, tconv1]}
    - {type: relu}
    - {type: conv, name: tconv2, channels: 96, kernel: 5, padding: 4}
    - {type: relu}
    - {type: conv, name: tconv3, channels: 96, kernel: 5, padding: 4}
    - {type: add, from: [outer, tconv3]}
    - {type: relu}
    - {type: conv, name: tconv4, channels: 96, kernel: 5, padding: 4}
    - {type: relu}
    - {type: conv, name: tconv5, channels: 1, kernel: 5, padding: 4}
    - {type: add, from: [input, tconv5]}
    - {type: relu}
