data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}

stages:
  round:
    do: train
    model: {type: rbf, units: 7, shape: round}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  diagonal:
    do: train
    model: {type: rbf, units: 7, shape: diagonal}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  full:
    do: train
    model: {type: rbf, units: 7, shape: full}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
