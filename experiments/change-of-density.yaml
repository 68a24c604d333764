# The ODE carries x = 3 to 4 and doubles every interval, so the density along that path halves:
# from p_0(3) = 0.24197 to p_3(4) = 0.12099.
title: The density along a path
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  forward:
    do: simulate
    direction: forward
    dynamics: ode
    start: {type: points, values: [[3]]}
    record: {log_density: true}
    expect:
      mean: {value: 4, within: 1.0e-8}
      log_density_change: {value: -0.69314718, within: 1.0e-8}
