data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}
process: {type: gaussian, steps: 100, schedule: linear, beta_min: 0.05, beta_max: 0.2}

stages:
  sample:
    do: simulate
    particles: 60000
    record: {samples: 8, times: 3, marginals: {bins: 8}}
