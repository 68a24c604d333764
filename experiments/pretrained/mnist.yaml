# What the models that long/mnist-unet.yaml trains can do: draw digits, with or without being told
# which, restore them, and code them. Run `data/fetch mnist` first, and `undiffuse report` after.
data:
  type: file
  path:        ../../data/mnist/train-images-idx3-ubyte
  labels:      ../../data/mnist/train-labels-idx1-ubyte
  test_path:   ../../data/mnist/t10k-images-idx3-ubyte
  test_labels: ../../data/mnist/t10k-labels-idx1-ubyte
model: {type: trained, file: ../../data/mnist-unet.h5, stage: fit}

stages:
  sample:   {do: simulate, particles: 96, steps: 100}
  labelled: {do: simulate, particles: 32, steps: 100, guide: label}
  inpaint:  {do: simulate, particles: 32, steps: 100, guide: {type: inpaint, hole: [14, 14]}}
  denoise:  {do: simulate, particles: 32, steps: 100, guide: {type: denoise, std: 128}}
  score:
    do: bound
    model: {type: trained, file: ../../data/mnist-unet-tuned.h5, stage: tune}
    examples: 2000
