# The unmodified hyperparameters of the classic script. lodopab.yaml reaches a higher PSNR.
data:
  path: ~/lodopab
  patch: 0
  augment: false
model:
  name: dilated-classic
  standardize: false
train:
  epochs: 50
  batch_size: 64
  loss: mse
optimizer:
  switch_at: 0.8
  adam: {lr: 1.0e-3}
  sgd: {lr: 1.0e-3, momentum: 0}
  schedule: constant
  clip: null
precision: fp32
output: runs/classic
