/* The parameterization for categorical processes in continuous time. */
#ifndef UND_NN_PARAMETERIZATIONS_LOGITS_H
#define UND_NN_PARAMETERIZATIONS_LOGITS_H

#include "lib/nn/parameterizations/parameterization.h"

extern const und_parameterization und_logits_parameterization;

#endif
