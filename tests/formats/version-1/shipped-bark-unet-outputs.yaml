data:  {type: file, path: grey.npy, dequantize: true}
model: {type: trained, file: ../../../data/bark-unet.h5, stage: fit}

stages:
  sample:
    do: simulate
    particles: 1
    steps: 2
    integrator: ddim
    t_start: 400
    t_end: 300
