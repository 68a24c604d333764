title: Outputs of the models in model-unet.h5
data: {type: file, path: grey.npy, labels: labels.npy}

stages:
  fit:
    model: {type: trained, file: model-unet.h5, stage: fit}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    particles: 2
    guide: {type: label, scale: 2}
