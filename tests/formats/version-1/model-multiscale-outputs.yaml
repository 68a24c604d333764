title: Outputs of the models in model-multiscale.h5
data: {type: file, path: colour.npy}
process: {type: gaussian, steps: 6}

stages:
  fit:
    model: {type: trained, file: model-multiscale.h5, stage: fit}
    do: simulate
    particles: 2
