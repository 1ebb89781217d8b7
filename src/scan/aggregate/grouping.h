/*
 * Hash aggregation of one grouping set, over all processes and whatever the number of groups.
 */
#ifndef FLAKE_GROUPING_H
#define FLAKE_GROUPING_H

#include "src/scan/aggregate/groups.h"

typedef struct FlakeGrouping FlakeGrouping;

/* With a team, all processes must create a stage's groupings in the same order. */
extern FlakeGrouping *flake_grouping_create(FlakeStage *stage, FlakeGroups *groups);

/* May a group's rows be aggregated in parts, without changing a digit that heap would keep? */
extern bool flake_grouping_may_combine(const FlakeGrouping *grouping);

extern void flake_grouping_add(FlakeGrouping *grouping, FlakeParcel parcel);

/* After the last parcel, in every process. Each group then belongs to one of them. */
extern void flake_grouping_finish(FlakeGrouping *grouping);

/* Up to flake_batch_rows finished groups, which last until the next call; none at the end. */
extern FlakeRows flake_grouping_next(FlakeGrouping *grouping);

/* Deletes the files. */
extern void flake_grouping_end(FlakeGrouping *grouping);

#endif
