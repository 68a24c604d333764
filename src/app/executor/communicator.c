#include "app/executor/communicator.h"

void und_communicator_broadcast_blob(const und_communicator *communicator, und_blob *blob,
                                     und_arena *arena)
{
    und_communicator_broadcast(communicator, &blob->size, sizeof blob->size);
    if (!und_is_root_rank(communicator))
        blob->bytes = und_alloc(arena, blob->size + 1, 1);
    und_communicator_broadcast(communicator, (void *)blob->bytes, blob->size);
}

void und_communicator_send_to_root(const und_communicator *communicator, size_t source_rank,
                                   void *bytes, size_t size)
{
    if (source_rank == 0)
        return;
    if (communicator->rank == source_rank)
        communicator->send(0, bytes, size);
    else if (communicator->rank == 0)
        communicator->receive(source_rank, bytes, size);
}
