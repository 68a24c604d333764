# The network of Sohl-Dickstein et al. 2015 on CIFAR-10, where they report 5.4 bits a pixel. It is
# trained on 10,000 images and scored on 1,000. Run `data/fetch cifar10` first.
data:
  type: file
  path:      ../../data/cifar10/data_batch_1.bin
  test_path: ../../data/cifar10/test_batch_first1000.bin
  standardize: true
process: {type: gaussian, steps: 1000, beta_1: 1e-5, decoder: forward}
model:   {type: multiscale, channels: 32, head_channels: 32, dense_units: 100, activation: leaky_relu}

stages:
  fit:
    do: train
    objective: bound
    iterations: 2500
    batch: 32
    optimizer: {type: muon, learning_rate: 0.01, decay: linear, weight_decay: 0.1}
  score:
    do: bound
    strata: 32
    expect: {k_bits: {at_least: 5.4}}
