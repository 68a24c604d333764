# With the exact score, three Euler steps of the reverse ODE from x = 4 still miss the answer, 3.
title: The error of a coarse solver
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  reverse:
    do: simulate
    dynamics: ode
    start: {type: points, values: [[4]]}
    grid: uniform
    steps: 3
    sweep: {integrator: [euler, exact]}
    record: {trajectories: 1}
    expect:
      mean:
        - {at: {integrator: euler}, value: 3.09375, within: 1.0e-12}
        - {at: {integrator: exact}, value: 3, within: 1.0e-12}
