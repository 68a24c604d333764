/* Measurements of this process's memory, in bytes. */
#ifndef UND_PLANNER_MEMORY_USAGE_H
#define UND_PLANNER_MEMORY_USAGE_H

/* Includes allocations whose pages are not yet resident. */
double und_measure_heap_bytes();

typedef struct und_resident_memory {
    double peak_bytes;
    double file_bytes; /* the program, its libraries and mapped files */
} und_resident_memory;

/* Returns zeros if /proc is not mounted. */
und_resident_memory und_measure_resident_memory();

#endif
