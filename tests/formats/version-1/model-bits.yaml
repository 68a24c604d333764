data: {type: heartbeat, length: 10, period: 5}
process: {type: binomial, steps: 6}

stages:
  bits:
    do: train
    model: {type: mlp, hidden: [19, 7], output: bits}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
  rates:
    do: train
    model: {type: mlp, hidden: [19, 7], output: rates, time: steps}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
