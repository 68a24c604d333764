# The reverse SDE pulls with twice the score of the reverse ODE, and adds noise.
# Both have variance 4 - tau after a reverse time tau = 3 - t.
title: Two ways back
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  reverse:
    do: simulate
    grid: uniform
    integrator: heun
    steps: 60
    sweep: {dynamics: [sde, ode]}
    record: {times: [3, 2, 1, 0], trajectories: 24, marginals: true}
    expect:
      variance:
        - {at: 2, value: 3, within: 0.067}
        - {at: 1, value: 2, within: 0.045}
        - {at: 0, value: 1, within: 0.023}
