# A sampler has the wrong prior, a biased score and only five steps. How much does each cost?
title: Where a sampler's error comes from
data: {type: gaussian, mean: [2], std: 1}
process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}

stages:
  budget:
    do: error_budget
    dynamics: ode
    prior: standard
    model: {type: perturbed, base: exact, bias: 0.1}
    integrator: euler
    grid: uniform
    steps: 5
    particles: 2e4
    expect:
      variance:
        - {at: {prior: exact, score: exact, solver: exact}, value: 1, within: 0.05}
        - {at: {prior: actual, score: exact, solver: exact}, value: 0.75, within: 0.038}
        - {at: {prior: exact, score: actual, solver: exact}, value: 0.87055, within: 0.044}
