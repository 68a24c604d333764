data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}

stages:
  fit:
    do: train
    model: {type: mlp, hidden: [19, 7]}
    iterations: 100
    batch: 8192
    sweep: {seed: [1, 2, 3]}
  sample: {do: simulate, dynamics: ode, particles: 8, steps: 4}
