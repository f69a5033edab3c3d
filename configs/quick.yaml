# Trains on one shard of 128 slices in six minutes on two cores. The time is proportional to the
# number of slices: for more shards, lower `patches_per_slice` or set `train.max_minutes`.
data:
  path: ~/lodopab
  patch: 36  # many small patches have more stable BatchNorm statistics than a few large ones
  patches_per_slice: 104
fbp:
  window: none  # a window attenuates high frequencies that the network can use
model:
  name: hourglass
train:
  epochs: 16
  batch_size: 16
  loss: l1
optimizer:
  switch_at: 1
  adam: {lr: 1.2e-2}
  muon: {lr: 2.0e-2, weight_decay: 0.03}
output: runs/quick
