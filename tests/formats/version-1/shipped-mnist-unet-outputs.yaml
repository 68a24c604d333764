data:  {type: file, path: grey.npy, labels: labels.npy}
model: {type: trained, file: ../../../data/mnist-unet.h5, stage: fit}

stages:
  sample:
    do: simulate
    particles: 1
    steps: 2
    dynamics: ode
    integrator: euler
    t_start: 0.3
    t_end: 0.1
    guide: {type: label, label: 3, scale: 2}
