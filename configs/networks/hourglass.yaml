# Increasing and then decreasing dilations, with U-Net skip connections at a single resolution.
# It has 40% of the FLOPs of `dilated`.
model:
  layers:
    - {type: conv, name: head, channels: 48, kernel: 3}
    - {type: leaky_relu, slope: 0.1, name: skip0}

    - {type: conv, name: body.0.conv, channels: 48, kernel: 3}
    - {type: batch_norm, name: body.0.norm}
    - {type: leaky_relu, slope: 0.1}

    - {type: conv, name: body.1.conv, channels: 48, kernel: 3}
    - {type: batch_norm, name: body.1.norm}
    - {type: leaky_relu, slope: 0.1, name: skip1}

    - {type: conv, name: body.2.conv, channels: 48, kernel: 3, dilation: 2}
    - {type: batch_norm, name: body.2.norm}
    - {type: leaky_relu, slope: 0.1}

    - {type: conv, name: body.3.conv, channels: 48, kernel: 3, dilation: 3}
    - {type: batch_norm, name: body.3.norm}
    - {type: leaky_relu, slope: 0.1, name: skip2}

    - {type: conv, name: body.4.conv, channels: 48, kernel: 3, dilation: 6}
    - {type: batch_norm, name: body.4.norm}
    - {type: leaky_relu, slope: 0.1}

    - {type: conv, name: body.5.conv, channels: 48, kernel: 3, dilation: 3}
    - {type: batch_norm, name: body.5.norm}
    - {type: leaky_relu, slope: 0.1, name: back2}
    - {type: add, from: [back2, skip2]}

    - {type: conv, name: body.6.conv, channels: 48, kernel: 3, dilation: 2}
    - {type: batch_norm, name: body.6.norm}
    - {type: leaky_relu, slope: 0.1}

    - {type: conv, name: body.7.conv, channels: 48, kernel: 3}
    - {type: batch_norm, name: body.7.norm}
    - {type: leaky_relu, slope: 0.1, name: back1}
    - {type: add, from: [back1, skip1]}

    - {type: conv, name: body.8.conv, channels: 48, kernel: 3}
    - {type: batch_norm, name: body.8.norm}
    - {type: leaky_relu, slope: 0.1}

    - {type: conv, name: body.9.conv, channels: 48, kernel: 3}
    - {type: batch_norm, name: body.9.norm}
    - {type: leaky_relu, slope: 0.1, name: back0}
    - {type: add, from: [back0, skip0]}

    - {type: conv, name: tail, channels: 1, kernel: 3}
    - {type: add, from: [input, tail]}
