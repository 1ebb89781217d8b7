/*
 * The relations of one join search, and what joining any two sets of them is expected to give.
 */
#ifndef FLAKE_JOIN_GRAPH_H
#define FLAKE_JOIN_GRAPH_H

#include "src/scan/plan/cost.h"

#define FLAKE_MOST_UNITS 64

/* A bit for each of the relations that the search starts from. */
typedef uint64 FlakeUnits;

typedef struct FlakeJoinGraph
{
	PlannerInfo *root;
	List *rels;
	FlakeUnits neighbours[FLAKE_MOST_UNITS]; /* those that a condition or an outer join names too */
	List *links;
	List *special_joins;
} FlakeJoinGraph;

extern FlakeJoinGraph *flake_join_graph(PlannerInfo *root, List *rels);

extern FlakeUnits flake_units_of(const FlakeJoinGraph *graph, Relids relids);

/*
 * The type of a join, and whether its left side is the second. False if outer, semi or anti joins
 * may forbid it.
 */
extern bool flake_join_type(const FlakeJoinGraph *graph, FlakeUnits first, FlakeUnits second,
							JoinType *type, bool *reversed);

extern FlakeJoinShape flake_join_shape(const FlakeJoinGraph *graph, JoinType type, FlakeUnits left,
									   double left_rows, FlakeUnits right, double right_rows);

#endif
