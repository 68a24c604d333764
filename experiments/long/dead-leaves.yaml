# The 2015 paper's convolutional network on dead leaves, against the Gaussian fitted to them.
data:    dead_leaves
process: {type: gaussian, steps: 1000, beta_1: 1e-5, decoder: forward}
model:   {type: multiscale, dense_layers: 0, activation: leaky_relu}

stages:
  fit:
    do: train
    objective: bound
    iterations: 3000
    batch: 32
    optimizer: {type: muon, learning_rate: 0.01, decay: linear, weight_decay: 0.1}
  network:  {do: bound, examples: 1024}
  gaussian: {do: bound, model: wiener, examples: 1024, noise: network}
  sample:   {do: simulate, particles: 16}
