# What does a network learn with nothing but the defaults? Its score is set against the true one at
# each time, its samples against the data, and its likelihood against the best possible.
data:  moons
model: mlp

stages:
  fit: {do: train}
  sample:
    do: simulate
    particles: 2e4
    expect: {variance: {value: [3.04, 1.0168], within: 0.1}}
  score:
    do: likelihood
    expect: {kl: {at_most: 0.02}}
