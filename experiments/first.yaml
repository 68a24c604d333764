# One Gaussian is spread by Brownian motion, then gathered again by the reverse SDE.
title: One Gaussian, forward and back
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  noising:
    do: simulate
    direction: forward
    record: {times: 31, trajectories: 24, marginals: true}
    expect:
      variance: {value: 4, within: 0.09}
      quadratic_variation: {value: 3, within: 0.005}

  sampling:
    do: simulate
    record: {times: 31, trajectories: 24, marginals: true}
    expect:
      mean: {value: 2, within: 0.016}
      quadratic_variation: {value: 3, within: 0.012}
      variance: {value: 1, within: 0.025}
