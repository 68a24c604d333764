# A U-Net for MNIST, with labels: its code length, its Parzen estimate, and whether its samples are
# copies. Run `data/fetch mnist` first.
data:
  type: file
  path:        ../../data/mnist/train-images-idx3-ubyte
  labels:      ../../data/mnist/train-labels-idx1-ubyte
  test_path:   ../../data/mnist/t10k-images-idx3-ubyte
  test_labels: ../../data/mnist/t10k-labels-idx1-ubyte
model:
  type: unet
  channels: [24, 48, 64, 64]
  min_level: 4e-5
  labels: true
  label_dropout: 0.7
  # The bounds of grey levels 0 and 252 to 255, where MNIST's pixels pile up.
  edges: [-1.0039216, -0.9960784, 0.972549, 0.9803922, 0.9882353, 0.9960784, 1.0039216]

stages:
  fit:
    do: train
    iterations: 50000
    batch: 32
    optimizer: {type: muon, learning_rate: 0.005, decay: linear, weight_decay: 0.05, warmup: 100}
  sample:
    do: simulate
    prior: standard
    t_min: 0.002
    steps: 24
    particles: 10000
    metrics: [parzen, memorised_fraction]
    record: {samples: 128}
    expect:
      parzen: {at_least: 292}
      memorised_fraction: {at_most: 0.01}

  tune:                         # for code length, which is decided at lower noise than shapes are
    do: train
    model: {type: trained, stage: fit}
    objective: {weighting: likelihood}
    iterations: 22000
    batch: 32
    optimizer: {type: muon, learning_rate: 0.0015, decay: linear, weight_decay: 0.03, warmup: 100}
  score:                        # without the labels
    do: bound
    strata: 24
    expect: {bits_per_dim: {at_most: 0.97}}
