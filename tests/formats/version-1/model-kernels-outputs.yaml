title: Outputs of the models in model-kernels.h5

stages:
  kernel:
    model: {type: trained, file: model-kernels.h5, stage: kernel}
    do: simulate
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  gated:
    model: {type: trained, file: model-kernels.h5, stage: gated}
    do: simulate
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  paper:
    model: {type: trained, file: model-kernels.h5, stage: paper}
    do: simulate
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  released:
    model: {type: trained, file: model-kernels.h5, stage: released}
    do: simulate
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
