data: swiss_roll
process: {type: gaussian, steps: 6, schedule: learned}

stages:
  fit:
    do: train
    model: {type: rbf, units: 7, output: gated, time: steps}
    iterations: 30
    batch: 32
    optimizer: {learning_rate: 0.01}
