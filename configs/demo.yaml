# The config of `denoise-train demo`, which trains on simulated phantoms in seconds.
data:
  patch: 32
  patches_per_slice: 128
model:
  name: dilated-small
train:
  epochs: 5
  batch_size: 16
optimizer:
  adam: {lr: 4.0e-3}
