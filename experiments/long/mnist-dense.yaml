# The dense network of Sohl-Dickstein et al. 2015 on MNIST, where their Table 2 reports a Parzen
# estimate of 317 bits. Run `data/fetch mnist` first.
data:
  type: file
  path:      ../../data/mnist/train-images-idx3-ubyte
  test_path: ../../data/mnist/t10k-images-idx3-ubyte
  standardize: true
process: {type: gaussian, steps: 1000, schedule: linear, decoder: forward}
model:
  type: multiscale
  layers: 0
  head_layers: 2
  head_channels: 12
  bumps: 12
  bump_width: 0.5
  activation: leaky_relu

stages:
  fit:
    do: train
    iterations: 40000
    batch: 256
    optimizer: {learning_rate: 0.002, weight_decay: 0.05}
  sample:
    do: simulate
    integrator: {type: ancestral, variance: posterior}
    particles: 10000
    metrics: [parzen]
    record: {samples: 128, quadratic_variation: false}
    expect: {parzen: {at_least: 317}}
