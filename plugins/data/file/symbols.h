/* Categorical data from files. */
#ifndef UND_DATA_FILE_SYMBOLS_H
#define UND_DATA_FILE_SYMBOLS_H

#include "data/file/load.h"

enum { MAX_SYMBOLS = 1 << 20 };

/* Fails at the first value that is neither missing nor an integer from 0 to symbol_count - 1. */
bool und_file_check_symbols(const und_setup *setup, const file_list *list, size_t symbol_count);

#endif
