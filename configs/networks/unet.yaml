# DIVal's FBP+U-Net (Otero Baguer, Leuschner and Schmidt, Inverse Problems 36(9) 094004, 2020).
# The layers are named so that its published weights load; they assume `fbp.ramp: odl`.
model:
  layers:
    - {type: conv, name: inc.conv.0, channels: 32, kernel: 3}
    - {type: batch_norm, name: inc.conv.1}
    - {type: leaky_relu, slope: 0.2, name: scale0}

    - {type: conv, name: down.0.conv.0, channels: 32, kernel: 3, stride: 2}
    - {type: batch_norm, name: down.0.conv.1}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: down.0.conv.3, channels: 32, kernel: 3}
    - {type: batch_norm, name: down.0.conv.4}
    - {type: leaky_relu, slope: 0.2, name: scale1}

    - {type: conv, name: down.1.conv.0, channels: 64, kernel: 3, stride: 2}
    - {type: batch_norm, name: down.1.conv.1}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: down.1.conv.3, channels: 64, kernel: 3}
    - {type: batch_norm, name: down.1.conv.4}
    - {type: leaky_relu, slope: 0.2, name: scale2}

    - {type: conv, name: down.2.conv.0, channels: 64, kernel: 3, stride: 2}
    - {type: batch_norm, name: down.2.conv.1}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: down.2.conv.3, channels: 64, kernel: 3}
    - {type: batch_norm, name: down.2.conv.4}
    - {type: leaky_relu, slope: 0.2, name: scale3}

    - {type: conv, name: down.3.conv.0, channels: 128, kernel: 3, stride: 2}
    - {type: batch_norm, name: down.3.conv.1}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: down.3.conv.3, channels: 128, kernel: 3}
    - {type: batch_norm, name: down.3.conv.4}
    - {type: leaky_relu, slope: 0.2, name: scale4}

    - {type: upsample, name: wide0}
    - {type: conv, name: up.0.skip_conv.0, channels: 4, kernel: 1, from: scale3}
    - {type: batch_norm, name: up.0.skip_conv.1}
    - {type: leaky_relu, slope: 0.2, name: skip0}
    - {type: crop, name: wide0_cut, from: [wide0, skip0]}
    - {type: crop, name: skip0_cut, from: [skip0, wide0]}
    - {type: concat, from: [wide0_cut, skip0_cut]}
    - {type: batch_norm, name: up.0.conv.0}
    - {type: conv, name: up.0.conv.1, channels: 64, kernel: 3}
    - {type: batch_norm, name: up.0.conv.2}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: up.0.conv.4, channels: 64, kernel: 3}
    - {type: batch_norm, name: up.0.conv.5}
    - {type: leaky_relu, slope: 0.2}

    - {type: upsample, name: wide1}
    - {type: conv, name: up.1.skip_conv.0, channels: 4, kernel: 1, from: scale2}
    - {type: batch_norm, name: up.1.skip_conv.1}
    - {type: leaky_relu, slope: 0.2, name: skip1}
    - {type: crop, name: wide1_cut, from: [wide1, skip1]}
    - {type: crop, name: skip1_cut, from: [skip1, wide1]}
    - {type: concat, from: [wide1_cut, skip1_cut]}
    - {type: batch_norm, name: up.1.conv.0}
    - {type: conv, name: up.1.conv.1, channels: 64, kernel: 3}
    - {type: batch_norm, name: up.1.conv.2}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: up.1.conv.4, channels: 64, kernel: 3}
    - {type: batch_norm, name: up.1.conv.5}
    - {type: leaky_relu, slope: 0.2}

    - {type: upsample, name: wide2}
    - {type: conv, name: up.2.skip_conv.0, channels: 4, kernel: 1, from: scale1}
    - {type: batch_norm, name: up.2.skip_conv.1}
    - {type: leaky_relu, slope: 0.2, name: skip2}
    - {type: crop, name: wide2_cut, from: [wide2, skip2]}
    - {type: crop, name: skip2_cut, from: [skip2, wide2]}
    - {type: concat, from: [wide2_cut, skip2_cut]}
    - {type: batch_norm, name: up.2.conv.0}
    - {type: conv, name: up.2.conv.1, channels: 32, kernel: 3}
    - {type: batch_norm, name: up.2.conv.2}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: up.2.conv.4, channels: 32, kernel: 3}
    - {type: batch_norm, name: up.2.conv.5}
    - {type: leaky_relu, slope: 0.2}

    - {type: upsample, name: wide3}
    - {type: conv, name: up.3.skip_conv.0, channels: 4, kernel: 1, from: scale0}
    - {type: batch_norm, name: up.3.skip_conv.1}
    - {type: leaky_relu, slope: 0.2, name: skip3}
    - {type: crop, name: wide3_cut, from: [wide3, skip3]}
    - {type: crop, name: skip3_cut, from: [skip3, wide3]}
    - {type: concat, from: [wide3_cut, skip3_cut]}
    - {type: batch_norm, name: up.3.conv.0}
    - {type: conv, name: up.3.conv.1, channels: 32, kernel: 3}
    - {type: batch_norm, name: up.3.conv.2}
    - {type: leaky_relu, slope: 0.2}
    - {type: conv, name: up.3.conv.4, channels: 32, kernel: 3}
    - {type: batch_norm, name: up.3.conv.5}
    - {type: leaky_relu, slope: 0.2}

    - {type: conv, name: outc.conv, channels: 1, kernel: 1}
