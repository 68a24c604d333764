# Binomial diffusion on MNIST, binarised as for published likelihoods. Run `data/fetch mnist` first.
data:
  type: file
  path:      ../../data/mnist/train-images-idx3-ubyte
  test_path: ../../data/mnist/t10k-images-idx3-ubyte
  binarize: true
  binarize_by: sampling
process: {type: binomial, steps: 4000, decoder: forward}
model:   {type: unet, channels: [16, 32, 64]}

stages:
  fit:
    do: train
    iterations: 3000
    batch: 32
    optimizer: {type: muon, learning_rate: 0.01, decay: linear, weight_decay: 0.1}
  score:
    do: bound
    strata: 8
    expect: {bound: {at_least: -90}}
  sample: {do: simulate, particles: 16}
