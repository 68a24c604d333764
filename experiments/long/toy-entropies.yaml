# How close does a small perceptron come to the best possible likelihood? That is minus the data's
# entropy, which quadrature gives; `kl` is the same gap, measured example by example.
model: {type: mlp, hidden: [64, 64, 64]}

stages:
  fit_eight_gaussians:
    do: train
    data:
      type: mixture
      std: 0.35361
      means: [[2.82885, 0], [2.0003, 2.0003], [0, 2.82885], [-2.0003, 2.0003],
              [-2.82885, 0], [-2.0003, -2.0003], [0, -2.82885], [2.0003, -2.0003]]
    optimizer: &brisk {learning_rate: 0.008}
  eight_gaussians:
    do: likelihood
    examples: 1e5
    integrator: &loose {type: dopri5, rtol: 1e-4}
    expect: {mean_log_likelihood: {value: -2.8319, within: 0.02}}

  fit_moons: {do: train, data: moons, optimizer: *brisk}
  moons:
    do: likelihood
    examples: 1e5
    integrator: *loose
    expect: {mean_log_likelihood: {value: -2.3939, within: 0.02}}

  fit_circles: {do: train, data: circles, optimizer: *brisk}
  circles:
    do: likelihood
    examples: 1e5
    integrator: *loose
    expect: {mean_log_likelihood: {value: -3.2681, within: 0.02}}

  fit_checkerboard:             # sharp edges take Fourier features, and longer
    do: train
    data: checkerboard
    model: {type: mlp, hidden: [64, 64, 64], octaves: 3}
    iterations: 60000
    optimizer: *brisk
  checkerboard:
    do: likelihood
    examples: 5e4
    integrator: *loose
    expect: {mean_log_likelihood: {value: -3.4657, within: 0.05}}
