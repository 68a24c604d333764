# The ODE is reversible: forward and back again, a particle returns, but for the integrator's error.
title: There and back again
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  there:
    do: simulate
    direction: forward
    dynamics: ode
    start: {type: points, values: [[3]]}
    grid: uniform
    sweep: {integrator: [euler, heun, rk4], steps: [30, 300]}

  back:   # inherits the sweep
    do: simulate
    dynamics: ode
    start: {type: stage, stage: there}
    grid: uniform
    expect:
      mean:
        - {at: {integrator: euler, steps: 30}, value: 3, within: 0.02}
        - {at: {integrator: euler, steps: 300}, value: 3, within: 0.002}
        - {at: {integrator: heun, steps: 300}, value: 3, within: 1.0e-5}
        - {at: {integrator: rk4, steps: 300}, value: 3, within: 1.0e-10}
