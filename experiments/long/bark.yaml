# A model of bark, trained on crops, against the Gaussian fitted to the same crops. The bottom strip
# of each photograph is held out. data/README.md says where the photographs come from.
data:    {type: file, path: ../../data/bark, test_fraction: 0.15, crop: 64}
process: {type: gaussian, steps: 500, beta_1: 1e-5, beta_max: 0.25, decoder: forward}
model:   {type: unet, channels: [16, 32, 48, 64]}

stages:
  fit:
    do: train
    iterations: 5000
    batch: 16
    optimizer: {type: muon, learning_rate: 0.01, decay: linear, weight_decay: 0.1}
  network:
    do: bound
    data: &small {type: file, path: ../../data/bark, test_fraction: 0.15, crop: 32}
    examples: 1024
  gaussian: {do: bound, data: *small, model: wiener, examples: 1024, noise: network}
