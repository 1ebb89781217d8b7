/*
 * The parallel merge of groups. Each of the first "owners" processes owns a share of the hash
 * values; every process sends its other groups to their owners, and merges those that it is sent.
 */
#ifndef FLAKE_MERGE_H
#define FLAKE_MERGE_H

#include "src/scan/aggregate/aggregation.h"
#include "src/scan/parallel/mesh.h"

/* One round of the mesh. False if a process was lost. */
extern bool flake_merge_groups(FlakeAggregation *aggregation, FlakeMesh *mesh, int self,
							   int owners);

#endif
