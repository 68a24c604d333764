data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}

stages:
  first: {do: simulate, direction: forward, particles: 16, steps: 2}
  fit:
    do: train
    model: {type: mlp, hidden: [19, 17]}
    iterations: 100
    batch: 8192
    optimizer: muon
  sample: {do: simulate, dynamics: ode, particles: 8, steps: 4}
