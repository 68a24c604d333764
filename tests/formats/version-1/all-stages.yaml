title: Every stage kind
data: {type: mixture, means: [-1, 1.5], std: 0.5}

stages:
  forward: {do: simulate, direction: forward, particles: 100, steps: 4, record: {times: 3, trajectories: 2, marginals: {bins: 8}}}
  forward_ode: {do: simulate, direction: forward, dynamics: ode, particles: 100, steps: 16}
  compare: {do: compare, a: forward, b: forward_ode}
  density: {do: density, direction: forward, cells: 64}
  likelihood: {do: likelihood, examples: 8}
  bound: {do: bound, examples: 8, strata: 4}
  convergence: {do: convergence, integrator: euler, steps: [8, 16], reference_steps: 64, particles: 32}
  error_budget: {do: error_budget, model: perturbed, steps: 8, particles: 32}
  sweep: {do: simulate, dynamics: ode, particles: 16, sweep: {integrator: [euler, heun], steps: [4, 8]}}
  fit: {do: train, model: {type: mlp, hidden: [5]}, iterations: 10, batch: 32}
