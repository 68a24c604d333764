data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}

stages:
  velocity:
    do: train
    model: {type: mlp, hidden: [19, 7]}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  noise:
    do: train
    model: {type: mlp, hidden: [19, 7], output: noise, octaves: 2}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  clean:
    do: train
    model: {type: mlp, hidden: [19, 7], output: clean, time: bumps, bumps: 3}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  score:
    do: train
    model: {type: mlp, hidden: [19, 7], output: score}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  conditional:
    do: train
    model: {type: mlp, hidden: [19, 7], labels: true}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
