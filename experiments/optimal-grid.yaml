# Where should ten steps go? On N(0, 1), DDIM multiplies the standard deviation by the cosine of each
# step in arctan(sigma), so equal steps in that angle are best.
title: The optimal grid of DDIM
data: {type: gaussian, std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 6400}

stages:
  sampling:
    do: simulate
    integrator: ddim
    steps: 10
    t_min: 4e-6
    particles: 1e6
    record: {samples: 0}
    sweep: {grid: [log_snr, karras, optimal]}
    expect:
      variance:
        - {at: {grid: log_snr}, value: 0.58903, within: 0.005}
        - {at: {grid: karras}, value: 0.59802, within: 0.005}
        - {at: {grid: optimal}, value: 0.78412, within: 0.005}
