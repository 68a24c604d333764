title: Outputs of the models in model-learned-schedule.h5

stages:
  fit:
    model: {type: trained, file: model-learned-schedule.h5, stage: fit}
    do: simulate
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
