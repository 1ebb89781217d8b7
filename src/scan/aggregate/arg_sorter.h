/*
 * ORDER BY and DISTINCT in an aggregate's call, for rows that come one group after the other.
 */
#ifndef FLAKE_ARG_SORTER_H
#define FLAKE_ARG_SORTER_H

#include "catalog/pg_aggregate.h"

#include "src/scan/aggregate/accumulator.h"

typedef struct FlakeArgSorter FlakeArgSorter;

/* An ordered-set aggregate sorts for itself. */
static inline bool
flake_aggregate_sorts(const Aggref *aggregate)
{
	return aggregate->aggkind == AGGKIND_NORMAL &&
		   (aggregate->aggorder != NIL || aggregate->aggdistinct != NIL);
}

extern FlakeArgSorter *flake_arg_sorter_create(FlakeAccumulator *accumulator);

/* A group's rows reach the accumulator when those of the next one come. */
extern void flake_arg_sorter_add(FlakeArgSorter *sorter, FlakeRows rows, const FlakeVector *args);

/* Before the last group is finished or forgotten. */
extern void flake_arg_sorter_drain(FlakeArgSorter *sorter);

/* Drops the rows that it holds, and their files. */
extern void flake_arg_sorter_end(FlakeArgSorter *sorter);

#endif
