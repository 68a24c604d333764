# A score that is 10% too strong, solved accurately, misses the data's variance of 1.
# The ODE ends at 4^-0.1, and the SDE somewhere else.
title: The error of a biased score
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}
model: {type: perturbed, base: exact, bias: 0.1}

stages:
  reverse:
    do: simulate
    grid: uniform
    integrator: heun
    steps: 30
    particles: 1e6
    sweep: {dynamics: [ode, sde]}
    record: {samples: 0}
    expect:
      variance:
        - {at: {dynamics: ode}, value: 0.87055, within: 0.0065}
        - {at: {dynamics: sde}, value: 0.86491, within: 0.0065}
