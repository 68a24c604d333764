title: Outputs of the models in model-rbf.h5

stages:
  round:
    model: {type: trained, file: model-rbf.h5, stage: round}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  diagonal:
    model: {type: trained, file: model-rbf.h5, stage: diagonal}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  full:
    model: {type: trained, file: model-rbf.h5, stage: full}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
