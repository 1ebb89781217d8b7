/*
 * An accumulator keeps one state in each group's row and folds input rows into it. Aggregates that
 * need the same state over the same input, such as sum and avg, share an accumulator.
 */
#ifndef FLAKE_ACCUMULATOR_H
#define FLAKE_ACCUMULATOR_H

#include "nodes/execnodes.h"

#include "src/format/summary.h"
#include "src/scan/expr/batch.h"

typedef struct FlakeAccumulator FlakeAccumulator;

/* The row of a group, with its keys and states. */
typedef char *FlakeGroup;

/* Input row i belongs to groups[i]. Callbacks may leak into the current memory context. */
typedef struct FlakeRows
{
	const FlakeGroup *groups;
	int count;
	FlakeArena *arena;
} FlakeRows;

/* One result for each group. */
typedef FlakeVector (*FlakeFinisher)(FlakeAccumulator *self, FlakeRows rows);

typedef struct FlakeAccumulatorMethods
{
	Size state_size; /* a multiple of 8 */

	/* If set, update() gets rows whose first argument is NULL too. */
	bool wants_nulls;

	/* The last digits of the result depend on the order of the rows. */
	bool rounds;

	/* Optional: states start as zeros. */
	void (*start)(FlakeAccumulator *self, FlakeRows rows);

	void (*update)(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args);

	/* Optional: a faster update() for rows that are all in groups[0]; there may be no others. */
	void (*update_one)(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args);

	/*
	 * Optional: takes in a whole partition from its chunk's statistics. "chunk" is NULL if there is
	 * no argument, and "can_summarize" has agreed to it. Its statistics include hidden rows,
	 * and "row_count" does not.
	 */
	bool (*can_summarize)(const FlakeChunkInfo *chunk, bool has_hidden_rows);
	void (*summarize)(FlakeAccumulator *self, FlakeGroup group, uint32 row_count,
					  const FlakeChunkInfo *chunk);

	/* summarize() takes a bound, so hidden rows need a witness. The variant is the direction. */
	bool summarizes_bound;

	/* Optional: what another process needs of the states besides their bytes. */
	FlakeFinisher export;

	/*
	 * Adds other states to the groups': "others" are copies of their rows' bytes, and "exported" is
	 * from export(). If absent, the exported values are passed to update().
	 */
	void (*combine)(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
					const FlakeVector *exported);
} FlakeAccumulatorMethods;

struct FlakeAccumulator
{
	const FlakeAccumulatorMethods *methods;
	int variant;
	const Aggref *source; /* NULL for one that takes a group's only value */

	/* Among the columns that its groups are given. The filter is -1 if there is none. */
	int arg_count;
	int *args;
	int filter;
	FlakeType *arg_types;

	FlakeType export_type;
	int offset; /* of the state in a group's row */

	/* For ORDER BY and DISTINCT in the call: it gets the rows first. Or NULL. */
	struct FlakeArgSorter *sorter;

	/* An ordered-set aggregate's, for the groups that are about to be finished. */
	const FlakeVector *direct_args;

	/* Its per-tuple memory holds what states point to, and is reset with the groups. */
	ExprContext *memory;
	void *private;
};

/* How one aggregate is computed. */
typedef struct FlakeAggregateFunction
{
	Oid function;
	const FlakeAccumulatorMethods *methods;
	int variant;
	FlakeFinisher finish;
} FlakeAggregateFunction;

/* The variant of a variance has these bits. */
#define FLAKE_OF_SAMPLE 1
#define FLAKE_TAKES_ROOT 2

/* Each list ends with InvalidOid. */
extern const FlakeAggregateFunction flake_count_functions[];
extern const FlakeAggregateFunction flake_exact_sum_functions[];
extern const FlakeAggregateFunction flake_float_sum_functions[];
extern const FlakeAggregateFunction flake_exact_variance_functions[];
extern const FlakeAggregateFunction flake_float_variance_functions[];
extern const FlakeAggregateFunction flake_extreme_functions[];

/* Takes the only value of a group that is not NULL. */
extern const FlakeAggregateFunction *flake_only_value_function(FlakeKind kind);

/* Any other aggregate, through its own transition, combine and final functions. */
extern const FlakeAggregateFunction flake_generic_function;
extern void flake_generic_prepare(FlakeAccumulator *self);

extern const FlakeAggregateFunction *flake_aggregate_function(Oid function);
extern const FlakeAggregateFunction *flake_aggregate_implementation(const Aggref *aggregate);

/* The rows at "positions". */
extern FlakeRows flake_rows_narrow(FlakeRows rows, const FlakePosition *positions, int count);

/*
 * Updates the states, without the rows whose argument is NULL unless it wants them. With
 * "one_group", all rows are in the same.
 */
extern void flake_accumulate(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args,
							 bool one_group);

#define flake_state(type, self, group) ((type *) ((group) + (self)->offset))

#endif
