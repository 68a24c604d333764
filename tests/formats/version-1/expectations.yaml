title: Format 1
data:    {type: gaussian, mean: [2, -1], std: 0.5}
process: vp

stages:
  noising:
    do: simulate
    direction: forward
    steps: 8
    particles: 200
    record: {times: 3, samples: 20, trajectories: 2, marginals: {bins: 12}}
    expect: {variance: {value: 1, within: 0.5}}

  learning:
    do: train
    model: {type: mlp, hidden: [8]}
    iterations: 300

  sampling:
    do: simulate
    dynamics: ode
    particles: 200
    record: {samples: 20}
    sweep: {integrator: [ddim, heun], steps: [10, 40]}
