# Brownian motion and its probability-flow ODE both give N(2, 1 + t), yet their paths differ:
# in quadratic variation, and in the covariance between two times.
title: Same marginals, different paths
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  sde:
    do: simulate
    direction: forward
    steps: 300
    record: &record {times: [0, 1, 3], trajectories: 24, two_time_covariance: true}
    expect:
      mean: {value: 2, within: 0.032}
      variance: [{at: 1, value: 2, within: 0.045}, {at: 3, value: 4, within: 0.09}]
      quadratic_variation: {value: 3, within: 0.004}
      two_time_covariance: {at: {time: 1, time2: 3}, value: 2, within: 0.055}

  ode:
    do: simulate
    direction: forward
    dynamics: ode
    sweep: {steps: [30, 300]}
    record: *record
    expect:
      mean: {value: 2, within: 0.032}
      variance: [{at: 1, value: 2, within: 0.045}, {at: 3, value: 4, within: 0.09}]
      quadratic_variation:   # 3 ln(4) / (4 steps)
        - {at: {steps: 30}, value: 0.03466, within: 0.0008}
        - {at: {steps: 300}, value: 0.003466, within: 0.00008}
      two_time_covariance: {at: {time: 1, time2: 3}, value: 2.8284, within: 0.064}
