title: Outputs of the models in model-mlp.h5

stages:
  velocity:
    model: {type: trained, file: model-mlp.h5, stage: velocity}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  noise:
    model: {type: trained, file: model-mlp.h5, stage: noise}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  clean:
    model: {type: trained, file: model-mlp.h5, stage: clean}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  score:
    model: {type: trained, file: model-mlp.h5, stage: score}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
  conditional:
    model: {type: trained, file: model-mlp.h5, stage: conditional}
    do: simulate
    dynamics: ode
    integrator: euler
    t_start: 0.5
    t_end: 0.1
    steps: 2
    start: {type: points, values: [[-1, 0.5], [0.25, -0.75], [1.5, 1]]}
    record: {quadratic_variation: false}
    guide: {type: label, scale: 2}
