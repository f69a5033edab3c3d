# A residual network with 1/17 of the FLOPs of `dilated`, for runs of a few minutes.
model:
  layers:
    - {type: conv, name: head, channels: 32, kernel: 3}
    - {type: relu, name: first}

    - {type: conv, name: body.0.conv, channels: 32, kernel: 3}
    - {type: batch_norm, name: body.0.norm}
    - {type: relu}

    - {type: conv, name: body.1.conv, channels: 32, kernel: 3, dilation: 2}
    - {type: batch_norm, name: body.1.norm}
    - {type: relu}

    - {type: conv, name: body.2.conv, channels: 32, kernel: 3, dilation: 3}
    - {type: batch_norm, name: body.2.norm}
    - {type: relu}

    - {type: conv, name: body.3.conv, channels: 32, kernel: 3, dilation: 2}
    - {type: batch_norm, name: body.3.norm}
    - {type: relu}

    - {type: conv, name: body.4.conv, channels: 32, kernel: 3}
    - {type: batch_norm, name: body.4.norm}
    - {type: relu}

    - {type: conv, name: body.5.conv, channels: 32, kernel: 3}
    - {type: batch_norm, name: body.5.norm}
    - {type: relu, name: deep}

    - {type: concat, from: [deep, first]}
    - {type: conv, name: tail, channels: 1, kernel: 3}
    - {type: add, from: [input, tail]}
