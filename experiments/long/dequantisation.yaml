# Footnote 3 of Sohl-Dickstein et al. 2015. Without dequantising, a density can pile up on the grey
# levels, so K grows without limit as the first step shrinks. With it, K settles.
data:
  type: file
  path:      /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  test_path: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
process: {type: gaussian, decoder: forward}
model:   {type: unet, channels: [8, 16]}

stages:
  fit:
    do: train
    objective: {weighting: likelihood}
    iterations: 600
    batch: 16
    optimizer: {type: muon, learning_rate: 0.02, decay: linear}
    sweep: {data.dequantize: [true, false], process.beta_1: [1e-6, 1e-8, 1e-10]}
  score: {do: bound, examples: 256, strata: 16}
