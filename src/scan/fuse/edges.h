/*
 * Marking adaptive edges, once placement has decided which plans run in a team.
 */
#ifndef FLAKE_FUSE_EDGES_H
#define FLAKE_FUSE_EDGES_H

#include "src/scan/query.h"

/* "allows_volatile" is as for flake_needs_leader(). */
extern FlakePlan *flake_mark_edges(FlakePlan *root, bool allows_volatile);

#endif
