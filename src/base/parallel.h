/*
 * Setting up PostgreSQL's parallel workers.
 */
#ifndef FLAKE_BASE_PARALLEL_H
#define FLAKE_BASE_PARALLEL_H

#include "access/parallel.h"

/* InitializeParallelDSM(), for workers that start no more slowly after a query has used JIT. */
extern void flake_initialize_parallel(ParallelContext *context);

#endif
