# quick.yaml with a larger network, larger patches and fresh noise. One shard of 128 slices trains
# in under an hour on one core; the time is proportional to the number of slices.
data:
  path: ~/lodopab
  noise: fresh
  patch: 48
  patches_per_slice: 110
fbp:
  window: none
model:
  name: hourglass-large
train:
  epochs: 26
  batch_size: 20
  loss: l1
optimizer:
  switch_at: 1
  adam: {lr: 8.0e-3}
  muon: {lr: 1.2e-2, weight_decay: 0.05}
  warmup: 0.02
  final_rate: 0.005
output: runs/best
