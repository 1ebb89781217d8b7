/*
 * The groups of one grouping set that are in memory, with their states.
 */
#ifndef FLAKE_GROUPS_H
#define FLAKE_GROUPS_H

#include "src/scan/aggregate/aggregation.h"
#include "src/scan/aggregate/group_cache.h"
#include "src/scan/operator/stage.h"

/* What groups are made of. Both start with the keys. */
typedef enum FlakeForm
{
	FLAKE_PARTIAL_GROUPS, /* then the states' words, and what accumulators export */
	FLAKE_INPUT_ROWS	  /* then the aggregates' arguments and filters */
} FlakeForm;

#define FLAKE_FORMS 2

typedef struct FlakeParcel
{
	FlakeForm form;
	const FlakeVector *columns;
	int count;
	FlakeArena *arena;	  /* for whatever is made of it */
	const uint64 *hashes; /* as from flake_group_table_hash(); or NULL */
} FlakeParcel;

typedef struct FlakeLayout
{
	int column_count;
	FlakeType *types;
} FlakeLayout;

typedef struct FlakeGroups
{
	const FlakeAggregatePlan *plan;
	int set;
	List *keys; /* by their number in the plan */
	int key_count;
	bool is_single; /* without keys there is one group, from the start */

	List *inputs; /* the input's target for each column of FLAKE_INPUT_ROWS */
	FlakeLayout layouts[FLAKE_FORMS];
	List *accumulators;
	struct FlakeAggregateResult *results; /* for each of the plan's aggregates */
	bool rounds;						  /* some result depends on the order of the rows */
	bool states_grow; /* some state may keep all its rows, as that of array_agg does */

	FlakeGroupTable *table;
	FlakeGroupCache *cache; /* NULL for clustered rows */
	Size memory_limit;
	ExprContext *memory;   /* for what the states point to */
	MemoryContext scratch; /* for what accumulators leak */
	FlakeGroup *repeated;  /* the single group */
	int repeated_count;
} FlakeGroups;

/* For an execution of the stage, in the current memory context. */
extern FlakeGroups *flake_groups_create(FlakeStage *stage, int set);

/* Forgets the groups. With "keeps_memory", about as many are expected again. */
extern void flake_groups_clear(FlakeGroups *groups, bool keeps_memory);

/* Runs the aggregates' shutdown callbacks, which delete their files. */
extern void flake_groups_end(FlakeGroups *groups);

extern Size flake_groups_memory(const FlakeGroups *groups);

/* What the set needs of a batch of the stage's input. */
extern FlakeParcel flake_groups_input(const FlakeGroups *groups, FlakeStage *input,
									  FlakeBatch *batch);

/* Finds or makes each row's group. */
extern FlakeRows flake_groups_find(FlakeGroups *groups, FlakeParcel parcel);

/* Adds the parcel to the states of its groups. */
extern void flake_groups_update(FlakeGroups *groups, FlakeRows rows, FlakeParcel parcel);

extern FlakeParcel flake_groups_export(FlakeGroups *groups, FlakeRows rows);

/* The same partial groups for a set that has the same aggregates and some of the keys. */
extern FlakeParcel flake_groups_coarsen(const FlakeGroups *finer, const FlakeGroups *coarser,
										FlakeParcel parcel);

/* A column of the plan. "direct_args" are those of an ordered-set aggregate, for these groups. */
extern FlakeVector flake_groups_column(FlakeGroups *groups, int column, FlakeRows rows,
									   const FlakeVector *direct_args);

#endif
