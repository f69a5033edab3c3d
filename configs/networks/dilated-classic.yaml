# The classic script's network. Its paddings give the widths 362, 360, 356, 350, 342, 356, 360, 362.
# Only that script's layers are known: the order within each concatenation and the absence of a
# residual connection are assumptions.
model:
  layers:
    - {type: conv, name: conv1.0, channels: 32, kernel: 5, padding: 1}
    - {type: relu, name: first}

    - {type: conv, name: dil_conv1.0, channels: 64, kernel: 5, dilation: 2, padding: 2}
    - {type: batch_norm, name: dil_conv1.1}
    - {type: relu, name: second}

    - {type: conv, name: dil_conv2.0, channels: 128, kernel: 5, dilation: 3, padding: 3}
    - {type: batch_norm, name: dil_conv2.1}
    - {type: relu}

    - {type: conv, name: dil_conv3.0, channels: 128, kernel: 5, dilation: 4, padding: 4}
    - {type: batch_norm, name: dil_conv3.1}
    - {type: relu}

    - {type: conv, name: dil_conv4.0, channels: 64, kernel: 3, dilation: 3, padding: 10}
    - {type: batch_norm, name: dil_conv4.1}
    - {type: relu, name: deep}

    - {type: concat, from: [deep, second]}
    - {type: conv, name: dil_conv5.0, channels: 64, kernel: 5, dilation: 2, padding: 6}
    - {type: batch_norm, name: dil_conv5.1}
    - {type: relu, name: decoded}

    - {type: concat, from: [decoded, first]}
    - {type: conv, name: conv2.0, channels: 1, kernel: 5, padding: 3}
    - {type: relu}
