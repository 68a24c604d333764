data:  {type: file, path: colour.npy, dequantize: true}
model: {type: trained, file: ../../../data/cifar10-unet.h5, stage: fit}

stages:
  sample:
    do: simulate
    particles: 1
    steps: 2
    dynamics: ode
    integrator: euler
    t_start: 0.3
    t_end: 0.1
