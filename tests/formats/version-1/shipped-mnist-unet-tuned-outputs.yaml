data:  {type: file, path: grey.npy, dequantize: true}
model: {type: trained, file: ../../../data/mnist-unet-tuned.h5, stage: tune}

stages:
  sample:
    do: simulate
    particles: 1
    steps: 2
    dynamics: ode
    integrator: euler
    t_start: 0.3
    t_end: 0.1
