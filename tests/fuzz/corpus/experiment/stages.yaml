title: "Seed: évery key"
seed: 1_0
data: &d {type: gaussian, mean: [2, 1e3], size: 10}
process: ve
stages:
  fit: &fit
    do: train
    model: {type: mlp, hidden: [8, 8]}
    sweep: {seed: [1, 2], data.size: [10, 20], model.hidden.0: [4, 8]}
  more: {<<: [*fit], noise: fit, model: {type: trained, stage: fit}, data: *d}
  back:
    do: simulate
    start: {type: stage, stage: more}
    sweep:
      integrator:
        - euler
        - {type: dpmpp, order: 2}
    expect:
      mean: [{value: [1, 2], within: 0.1, at: {time: 0}}, {at_least: !!float 0}]
