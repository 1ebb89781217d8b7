/*
 * Aggregates without GROUP BY from the metadata of partitions, which are then not read.
 */
#ifndef FLAKE_METADATA_H
#define FLAKE_METADATA_H

#include "src/scan/aggregate/groups.h"

/* Adds what it can of the partitions of "scan", the groups' input. Returns the others. */
extern List *flake_summarize_partitions(FlakeGroups *groups, const FlakePlan *scan,
										Relation relation, List *partitions);

#endif
