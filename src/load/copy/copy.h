/*
 * Parallel COPY FROM. docs/loading.md explains how it works.
 */
#ifndef FLAKE_COPY_H
#define FLAKE_COPY_H

#include "access/tableam.h"

/* Installs the utility hook, and wraps those of the access method's callbacks that COPY calls. */
extern void flake_copy_init(TableAmRoutine *routine);

#endif
