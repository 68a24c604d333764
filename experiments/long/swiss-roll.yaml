# The first row of Table 1 in Sohl-Dickstein et al. 2015, which reports 2.35 bits. The first beta
# caps K, and the paper does not give it.
data:    swiss_roll
process: {type: gaussian, steps: 40, schedule: learned, beta_1: 1e-6, decoder: forward}

stages:
  fit_paper:                    # 16 units shared by all steps, and a readout for each step
    do: train
    model: {type: rbf, units: 16, output: gated}
    iterations: 40000
    batch: 1024
    optimizer: &rate {learning_rate: 0.01}
  paper:
    do: bound
    examples: 1e5
    importance_samples: 16
    expect: {k_bits: {at_least: 2.35}}
  sample: {do: simulate, particles: 4000, record: {times: [40, 30, 20, 0], snapshots: 4000}}

  fit_best:
    do: train
    model: {type: rbf, units: 64, output: gated}
    iterations: 80000
    batch: 1024
    optimizer: *rate
  best:
    do: bound
    examples: 1e5
    expect: {k_bits: {at_least: 3.7}}
  ceiling: {do: bound, model: exact, examples: 2e4}
