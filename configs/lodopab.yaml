# The dilated network on full LoDoPaB-CT slices, with Adam and then SGD. These values are the
# defaults; docs/configuration.md lists every key.
data:
  path: ~/lodopab           # the full data set, one split or a few shards
  validation_fraction: 0.2  # used if the directory has no validation split
  cache: auto               # a directory for cached reconstructions, or off
  patch: 0                  # 0 trains on full slices
  augment: true
fbp:
  ramp: exact
  window: hann              # none gives a higher PSNR, but the model then requires unwindowed FBP
  cutoff: 1.0
model:
  name: dilated
  weights: null             # a safetensors file with the initial weights
train:
  epochs: 50
  batch_size: 64            # independent of the memory budget
  loss: mse
  max_minutes: null
optimizer:
  switch_at: 0.8            # the first floor(epochs * switch_at) epochs use Adam, then SGD
  adam: {lr: 1.0e-3}
  sgd: {lr: 1.0e-2, momentum: 0.9}
  schedule: cosine
memory:
  budget: auto              # or a size such as 8GiB
device: auto
precision: auto
seed: 42
output: runs/lodopab
