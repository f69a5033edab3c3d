# The default network: seven convolutions, five of them dilated, that predict a residual. Its
# 948,705 parameters are named as in the module of scripts/torch_peer.py.
model:
  layers:
    - {type: conv, name: conv1.0, channels: 32, kernel: 5}
    - {type: relu, name: first}

    - {type: conv, name: dil_conv1.0, channels: 64, kernel: 5, dilation: 2}
    - {type: batch_norm, name: dil_conv1.1}
    - {type: relu, name: second}

    - {type: conv, name: dil_conv2.0, channels: 128, kernel: 5, dilation: 3}
    - {type: batch_norm, name: dil_conv2.1}
    - {type: relu}

    - {type: conv, name: dil_conv3.0, channels: 128, kernel: 5, dilation: 4}
    - {type: batch_norm, name: dil_conv3.1}
    - {type: relu}

    - {type: conv, name: dil_conv4.0, channels: 64, kernel: 3, dilation: 3}
    - {type: batch_norm, name: dil_conv4.1}
    - {type: relu, name: deep}

    - {type: concat, from: [deep, second]}
    - {type: conv, name: dil_conv5.0, channels: 64, kernel: 5, dilation: 2}
    - {type: batch_norm, name: dil_conv5.1}
    - {type: relu, name: decoded}

    - {type: concat, from: [decoded, first]}
    - {type: conv, name: conv2.0, channels: 1, kernel: 5}
    - {type: add, from: [input, conv2.0]}
