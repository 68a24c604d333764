# The second row of Table 1 in Sohl-Dickstein et al. 2015, which reports -2.414 bits. Five equally
# likely sequences have the log-likelihood -2.322 bits.
data:    heartbeat
process: {type: binomial, steps: 2000, schedule: erase, decoder: forward}

stages:
  fit:
    do: train
    model: {type: mlp, hidden: [50, 50, 50], activation: sigmoid, time: steps}
    iterations: 5000
    batch: 16384
    shards: 2                   # each costs a pass over 2000 readouts
    optimizer: {learning_rate: 0.04}
  network:
    do: bound
    examples: 1e4
    expect: {k_bits: {at_least: -2.39}}
  ceiling: {do: bound, model: exact, examples: 1e4, noise: network}
