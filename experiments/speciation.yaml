# When does a reverse path commit to a class, and when to one training example (Biroli et al. 2024)?
# The data is N(+m, I) or N(-m, I) with |m|^2 = 1024, and the process is dx = -x dt + sqrt(2) dW.
title: Speciation and collapse in 1,024 dimensions
data: {type: mixture, means: [-1, 1], dim: 1024}
process: {type: linear, alpha: exp(-t), sigma: sqrt(1 - exp(-2 * t)), t_max: 8}

stages:
  speciation:
    do: evaluate
    times: [1, 2, 2.5, 3, 3.25, 3.5, 3.75, 4, 4.5, 5, 6]
    examples: 2000
    expect:
      speciation_time: {value: 3.46622, within: 0.00001}    # ln(1025) / 2
      class_agreement: {at: {time: 3.5}, value: 0.7644, within: 0.015}
  collapse:
    do: evaluate
    data: {type: mixture, means: [-1, 1], dim: 1024, size: 200}
    model: empirical
    times: [1, 1.5, 1.75, 2, 2.25, 2.5, 2.75, 3, 3.5, 4, 6]
    examples: 256
    expect:
      collapse_time: {value: 2.35782, within: 0.0001}       # 100 examples in each class
      posterior_entropy:
        - {at: {time: 1}, value: 0, within: 0.001}
        - {at: {time: 6}, value: 5.29832, within: 0.03}      # ln 200
