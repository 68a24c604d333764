# The textbook prior N(0, 3) is not p_T = N(2, 4). The SDE forgets more of that mistake than the ODE.
title: The error of the textbook prior
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  reverse:
    do: simulate
    prior: standard
    sweep: {dynamics: [ode, sde]}
    expect:
      mean:
        - {at: {dynamics: ode}, value: 1, within: 0.014}
        - {at: {dynamics: sde}, value: 1.5, within: 0.016}
      variance:
        - {at: {dynamics: ode}, value: 0.75, within: 0.017}
        - {at: {dynamics: sde}, value: 0.9375, within: 0.021}
