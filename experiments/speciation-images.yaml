# When does a reverse path commit to trousers or to a sneaker, and when to one training image
# (Biroli et al. 2024)? The process is dx = -x dt + sqrt(2) dW, and the model is the ideal denoiser.
title: Speciation and collapse on two classes of Fashion-MNIST
data:
  type: file
  path: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
  labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  classes: [1, 7]
process: {type: linear, alpha: exp(-t), sigma: sqrt(1 - exp(-2 * t)), t_max: 8}
model: empirical

stages:
  curves:
    do: evaluate
    times: [0.1, 0.4, 0.7, 1, 1.5, 2, 2.3, 3, 4, 6]
    examples: 256
    expect:
      speciation_time: {value: 2.32054, within: 0.0001}     # ln(103.656) / 2
      class_agreement:
        - {at: {time: 1}, at_least: 0.98}
        - {at: {time: 2.3}, value: 0.775, within: 0.05}     # the mixture's value at its speciation
        - {at: {time: 6}, value: 0.5, within: 0.001}
      posterior_entropy:
        - {at: {time: 0.1}, at_most: 0.02}
        - {at: {time: 1}, at_least: 2}                      # not yet collapsed at collapse_time = 0.97
        - {at: {time: 6}, value: 7.6009, within: 0.002}     # ln 2000
