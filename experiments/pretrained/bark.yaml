# Figure 5 of Sohl-Dickstein et al. 2015: a 100x100 hole in bark, filled by the model that
# long/bark.yaml trains on 64x64 crops. The pictures here are ones that the model drew; for a folder
# of grey photographs, add `--set data.path=FOLDER`. Look at the result with `undiffuse report`.
data:    {type: file, path: ../../data/bark-drawn.npy, test_fraction: 0.15, crop: 144}
process: {type: gaussian, steps: 500, beta_1: 1e-5, beta_max: 0.25, decoder: forward}
model:   {type: trained, file: ../../data/bark-unet.h5, stage: fit}

stages:
  sample: {do: simulate, particles: 6, steps: 100}
  inpaint:
    do: simulate
    particles: 4
    steps: 100
    guide: {type: inpaint, hole: [100, 100], candidates: 1}
  score: {do: bound, examples: 16, strata: 32}
