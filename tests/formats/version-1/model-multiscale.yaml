data: {type: file, path: colour.npy}
process: {type: gaussian, steps: 6}

stages:
  fit:
    do: train
    model: {type: multiscale, layers: 2, channels: 5, scales: 2, dense_layers: 1, dense_units: 5, dense_channels: 1, head_channels: 7, bumps: 3}
    iterations: 30
    batch: 4
    optimizer: {learning_rate: 0.01}
    objective: bound
