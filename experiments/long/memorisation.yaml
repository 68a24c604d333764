# When does a network copy its training set instead of learning the distribution? With the network
# and its training fixed, the share of samples that are copies falls as the set grows.
data:  {type: gaussian, dim: 8}
model: {type: mlp, hidden: [64, 64, 64]}

stages:
  fit:
    do: train
    iterations: 4000
    optimizer: {learning_rate: 0.008}
    sweep: {data.size: [8, 32, 64, 128, 512, 2048], seed: [1, 2, 3]}

  sample:
    do: simulate
    particles: 2000
    steps: 50
    metrics: [memorised_fraction]
    expect:
      memorised_fraction:
        - {at: {data.size: 8}, at_least: 0.95}
        - {at: {data.size: 2048}, at_most: 0.005}
