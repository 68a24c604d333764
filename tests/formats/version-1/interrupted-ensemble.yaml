data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: [0.6, 0.4]}

stages:
  sample:
    do: simulate
    particles: 60000
    steps: 200
    record: {samples: 8, times: 3, marginals: {bins: 8}}
