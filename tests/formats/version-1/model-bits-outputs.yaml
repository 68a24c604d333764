title: Outputs of the models in model-bits.h5

stages:
  bits:
    model: {type: trained, file: model-bits.h5, stage: bits}
    do: bound
    examples: 4
  rates:
    model: {type: trained, file: model-bits.h5, stage: rates}
    do: bound
    examples: 4
