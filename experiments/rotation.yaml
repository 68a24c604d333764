# A swirl along the contours of the density changes every trajectory and no marginal.
title: Other paths through the same marginals
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  one_path:   # in a round Gaussian it turns by rotation x t, here a quarter, as it doubles
    do: simulate
    data: {type: gaussian, mean: [0, 0], std: 1}
    direction: forward
    dynamics: ode
    rotation: 0.5235987756
    start: {type: points, values: [[1, 0]]}
    record: {trajectories: 1}
    expect:
      mean: {value: [0, 2], within: 1.0e-6}

  mixture:
    do: simulate
    data: {type: mixture, means: [[-2, 0], [2, 0]], std: 0.5, weights: [0.75, 0.25]}
    dynamics: ode
    steps: 60
    particles: 4e4
    sweep: {rotation: [0, 1]}
    record: {trajectories: 24}
    expect:
      mean: {value: [-1, 0], within: 0.045}
      variance: {value: [3.25, 0.25], within: 0.1}
