# Can a small U-Net learn to draw clothes in a few minutes? Its samples should be recognisable, and
# unlike the ideal denoiser's they should not be copies. Look at them with `undiffuse report`.
title: Fashion-MNIST with a U-Net
data:
  type: file
  path:      /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  test_path: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
model: unet

stages:
  fit: {do: train, iterations: 1000}
  sample:
    do: simulate
    steps: 50
    particles: 64
    metrics: memorised_fraction
    expect: {memorised_fraction: {at_most: 0.05}}
