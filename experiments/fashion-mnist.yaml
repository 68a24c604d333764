# What does a perfect denoiser of a finite set generate? Only copies of its examples: a network
# makes new images because it falls short of this ideal.
title: Fashion-MNIST with the ideal denoiser
data:
  type: file
  path: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  size: 10000             # the first so many of the 60,000
process: vp
model: empirical

stages:
  sampling:
    do: simulate
    dynamics: ode
    steps: 30
    particles: 64
