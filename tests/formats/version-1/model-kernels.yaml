data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}
process: {type: gaussian, steps: 6}

stages:
  kernel:
    do: train
    model: {type: mlp, hidden: [19, 7], output: kernel}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
    objective: bound
  gated:
    do: train
    model: {type: mlp, hidden: [19, 7], output: gated}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
    objective: bound
  paper:
    do: train
    model: {type: mlp, hidden: [19, 7], output: paper, time: steps}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
    objective: bound
  released:
    do: train
    model: {type: mlp, hidden: [19, 7], output: released}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
    objective: bound
