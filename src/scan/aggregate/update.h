/*
 * Folding input rows into the states of their groups.
 */
#ifndef FLAKE_UPDATE_H
#define FLAKE_UPDATE_H

#include "src/scan/aggregate/groups.h"

/* "columns" are those of FLAKE_INPUT_ROWS. It may leak into the current memory context. */
extern void flake_update_states(const FlakeGroups *groups, FlakeRows rows,
								const FlakeVector *columns);

#endif
