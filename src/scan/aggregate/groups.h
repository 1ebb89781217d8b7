/*
 * The groups of an aggregation with their states: in a hash table, and past the memory limit in
 * spill files. Partial groups travel between processes and files as messages.
 */
#ifndef FLAKE_GROUPS_H
#define FLAKE_GROUPS_H

#include "src/scan/aggregate/group_table.h"
#include "src/scan/operator/profile.h"

typedef struct FlakeGroups FlakeGroups;

/* Sets each accumulator's offset. "memory" is the one that they use. */
extern FlakeGroups *flake_groups_create(const FlakeGroupKey *keys, int key_count,
										List *accumulators, ExprContext *memory,
										FlakeProfile *profile);

/* Starts over. Without keys, there is one group from the start. */
extern void flake_groups_begin(FlakeGroups *groups, Size memory_limit);

/* Lowers the limit before any group with keys is made. */
extern void flake_groups_set_limit(FlakeGroups *groups, Size memory_limit);

/* Frees the groups and spill files, and runs the aggregates' shutdown callbacks. */
extern void flake_groups_end(FlakeGroups *groups);

/* Each row's group. They stay where they are until flake_groups_keep_limit(). */
extern FlakeRows flake_groups_find(FlakeGroups *groups, const FlakeVector *keys, int count,
								   FlakeArena *arena);
extern void flake_groups_keep_limit(FlakeGroups *groups);

/* The rows of a batch that are in one group. */
typedef struct FlakeGroupRows
{
	FlakeGroup group;
	const FlakePosition *positions;
	int count;
} FlakeGroupRows;

/* Sorts rows by group if there are at most "most" groups. Returns a list that ends in count 0. */
extern const FlakeGroupRows *flake_groups_split(const FlakeGroups *groups, FlakeRows rows,
												int most);

/* As flake_groups_update() for rows without NULLs that were split. It needs update_one(). */
extern void flake_groups_update_split(FlakeGroups *groups, FlakeAccumulator *accumulator,
									  const FlakeGroupRows *split, const FlakeVector *args,
									  FlakeArena *arena);

/* Updates an accumulator, without the rows whose argument is NULL unless it wants them. */
extern void flake_groups_update(FlakeGroups *groups, FlakeAccumulator *accumulator, FlakeRows rows,
								const FlakeVector *args);

/*
 * Gives away the groups that belong to another of "owners" processes: yields one message and its
 * recipient, valid until the next call. False when none are left.
 */
extern bool flake_groups_next_foreign(FlakeGroups *groups, int self, int owners, int *recipient,
									  FlakeString *message);

/* Takes in a message from another process. */
extern void flake_groups_merge(FlakeGroups *groups, FlakeString message);

/* The finished groups, a batch at a time; none at the end. */
extern FlakeRows flake_groups_next(FlakeGroups *groups);
extern FlakeVector flake_groups_key(const FlakeGroups *groups, int key, FlakeRows rows);

/* The rows at "positions". */
extern FlakeRows flake_rows_narrow(FlakeRows rows, const FlakePosition *positions, int count);

#endif
