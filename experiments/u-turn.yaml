# When does a sample commit to a mode? Noise the left mode up to t_end, turn round, and count how
# many come back to it: all of them after a little noise, and half after much.
title: A U-turn study
data: {type: mixture, means: [[-2, 0], [2, 0]], std: 0.25}
process: vp

stages:
  out:
    do: simulate
    direction: forward
    start: {type: gaussian, mean: [-2, 0], std: 0.25}
    particles: 2e4
    sweep: {t_end: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1]}

  back:
    do: simulate
    start: {type: stage, stage: out}
    metrics: [mode_weights]
    expect:
      mode_weights:
        - {at: {t_end: 0.1, mode: 0}, value: 1, within: 0.001}
        - {at: {t_end: 1, mode: 0}, value: 0.5, within: 0.018}
