/*
 * Which COPY FROM may run in parallel.
 */
#ifndef FLAKE_COPY_ELIGIBLE_H
#define FLAKE_COPY_ELIGIBLE_H

#include "commands/copyfrom_internal.h"

/* Before its first row. docs/loading.md lists the reasons against. */
extern bool flake_copy_is_eligible(CopyFromState state);

#endif
