#ifndef UND_NN_MEMORY_PLAN_H
#define UND_NN_MEMORY_PLAN_H

#include <undiffuse/nn.h>

/* Sets each layer's shared_row, and the network's shared_rows and saved_rows. */
void und_network_plan_memory(und_network *network);

#endif
