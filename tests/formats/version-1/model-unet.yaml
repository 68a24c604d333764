data: {type: file, path: grey.npy, labels: labels.npy}

stages:
  fit:
    do: train
    model: {type: unet, channels: [3, 6], labels: true, time_features: 6}
    iterations: 30
    batch: 4
    optimizer: {learning_rate: 0.01}
