/*
 * Tries a table's conditions on its sample, which sees through patterns, comparisons of columns
 * and correlations.
 *
 * Only kernels run, and speculatively: they raise no error, and no user's function sees a value.
 */
#include "postgres.h"

#include <math.h>

#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/selfuncs.h"

#include "src/scan/expr/expr.h"
#include "src/scan/plan/plan.h"
#include "src/scan/plan/sample.h"
#include "src/scan/plan/selectivity.h"

/* What flake_check_rows() leaves in the relation's fdw_private, which a table has no use for. */
typedef struct Trial
{
	FlakeSource source;
	FlakeSample *sample;
	Relation relation;
	int first;	  /* the row at which the source's block starts */
	bool *passed; /* for each sampled row */
} Trial;

/* A row of a partitioned table may be in any of thousands, too many to read from each. */
static bool
is_partition(PlannerInfo *root, const RelOptInfo *rel)
{
	return rel->reloptkind != RELOPT_BASEREL &&
		   OidIsValid(root->append_rel_array[rel->relid]->parent_reloid);
}

static bool
has_sample(PlannerInfo *root, const RelOptInfo *rel)
{
	return (rel->amflags & FLAKE_REL_IS_TABLE) && !(rel->amflags & FLAKE_REL_AS_HEAP) &&
		   !is_partition(root, rel) && planner_rt_fetch(rel->relid, root)->tablesample == NULL;
}

static bool
needs_executor(Node *node, Trial *trial)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno <= 0 ||
				   flake_sample_column(trial->sample, trial->relation, ((Var *) node)->varattno) ==
					   NULL;
		case T_List:
		case T_Const:
		case T_OpExpr:
		case T_FuncExpr:
		case T_ScalarArrayOpExpr:
		case T_DistinctExpr:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_RelabelType:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
			return expression_tree_walker(node, needs_executor, trial);
		default:
			return true;
	}
}

/* An estimate tells something of the rows, so it obeys the rules for statistics. */
static bool
may_see_rows(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *restriction)
{
	Bitmapset *columns = NULL;

	if (!contain_leaked_vars((Node *) restriction->clause))
		return true;
	pull_varattnos((Node *) restriction->clause, rel->relid, &columns);
	return all_rows_selectable(root, rel->relid, columns);
}

static FlakeVector
load_column(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	Trial *trial = (Trial *) source;
	FlakeVector all =
		flake_row_store_slice(flake_sample_column(trial->sample, trial->relation, column), 0,
							  trial->first, source->count, arena);

	return flake_vector_gather(&all, positions, count, arena);
}

/* Sets "passed" for the rows of the source's block that passed so far and meet the condition. */
static bool
try_block(Trial *trial, FlakeExpr *condition, bool *passed, FlakeArena *arena)
{
	FlakePosition *positions = flake_positions_alloc(arena, trial->source.count);
	FlakePosition *selected;
	int count = 0;

	for (int row = 0; row < trial->source.count; row++)
	{
		positions[count] = (FlakePosition) row;
		count += trial->passed[trial->first + row];
	}
	if (count == 0)
		return true;
	count = flake_select(condition,
						 flake_batch_create(&trial->source, positions, count,
											list_length(condition->program->nodes), arena),
						 &selected);
	for (int index = 0; index < count; index++)
		passed[trial->first + positions[selected[index]]] = true;
	return count >= 0;
}

static bool
try_condition(Trial *trial, FlakeProgram *program, Expr *clause, FlakeArena *arena)
{
	int rows = trial->sample->rows;
	FlakeExpr *condition;
	bool *passed;

	if (contain_mutable_functions((Node *) clause) || needs_executor((Node *) clause, trial))
		return false;
	fix_opfuncids((Node *) clause);
	condition = flake_compile(program, clause);
	if (flake_row_wise_parts(list_make1(condition)) != NIL)
		return false;
	passed = palloc0(rows);
	for (trial->first = 0; trial->first < rows; trial->first += FLAKE_BATCH_ROWS)
	{
		trial->source.count = Min(rows - trial->first, FLAKE_BATCH_ROWS);
		flake_arena_reset(arena);
		if (!try_block(trial, condition, passed, arena))
			return false;
	}
	memcpy(trial->passed, passed, rows);
	return true;
}

/* Returns the restrictions that were tried. */
static List *
try_conditions(PlannerInfo *root, RelOptInfo *rel, Trial *trial)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake estimate", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FlakeProgram *program =
		flake_program_create(RelationGetDescr(trial->relation), InvalidOid, NULL);
	FlakeArena *arena = flake_arena_create(scratch);
	List *tried = NIL;
	ListCell *cell;

	program->speculative = true;
	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *restriction = lfirst_node(RestrictInfo, cell);

		if (!restriction->pseudoconstant && may_see_rows(root, rel, restriction) &&
			try_condition(trial, program, restriction->clause, arena))
			tried = lappend(tried, restriction);
	}
	MemoryContextSwitchTo(caller);
	tried = list_copy(tried);
	MemoryContextDelete(scratch);
	return tried;
}

/* How far a count of sampled rows may be from its share of the table's. */
static double
chance_error(const FlakeSample *sample, double count)
{
	return (sqrt(count) + 1) * Max(1 - sample->rows / sample->table_rows, 0);
}

/*
 * Rows that pass may lie together in blocks that were not drawn. That is ruled out if the drawn
 * blocks agree with each other, and suspected if none has any.
 */
static Selectivity
reconcile(const Trial *trial, Selectivity expected)
{
	const FlakeSample *sample = trial->sample;
	double count = 0;
	double most = 0;
	double error;

	for (int index = 0; index < sample->piece_count; index++)
	{
		const FlakeSamplePiece *piece = &sample->pieces[index];
		int in_piece = 0;

		for (int row = 0; row < piece->count; row++)
			in_piece += trial->passed[piece->first + row];
		count += in_piece;
		most = Max(most, in_piece);
	}
	error = chance_error(sample, count);
	if (sample->block_share < 1)
		error += count > 0 ? most : sample->pieces[0].count;
	return Max(Min(expected, (count + error) / sample->rows), (count - error) / sample->rows);
}

void
flake_check_rows(PlannerInfo *root, RelOptInfo *rel)
{
	Trial *trial;
	List *tried = NIL;

	if (rel->baserestrictinfo == NIL || !has_sample(root, rel))
		return;
	trial = palloc0(sizeof(Trial));
	trial->source.load = load_column;
	trial->relation = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
	trial->sample = flake_sample(trial->relation);
	if (trial->sample != NULL)
	{
		trial->passed = memset(palloc(trial->sample->rows), true, trial->sample->rows);
		tried = try_conditions(root, rel, trial);
	}
	table_close(trial->relation, NoLock);
	if (tried == NIL)
		return;
	rel->rows = clamp_row_est(
		rel->tuples * reconcile(trial, clauselist_selectivity(root, tried, 0, JOIN_INNER, NULL)) *
		clauselist_selectivity(root, list_difference_ptr(rel->baserestrictinfo, tried), 0,
							   JOIN_INNER, NULL));
	rel->fdw_private = trial;
}

static int
count_within(const Trial *trial, const FlakeRowStore *values, double least, double greatest)
{
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	int within = 0;

	for (int first = 0; first < trial->sample->rows; first += FLAKE_BATCH_ROWS)
	{
		int count = Min(trial->sample->rows - first, FLAKE_BATCH_ROWS);
		FlakeVector vector = flake_row_store_slice(values, 0, first, count, arena);

		for (int row = 0; row < count; row++)
			within += trial->passed[first + row] && !flake_vector_is_null(&vector, row) &&
					  (double) vector.ints[row] >= least && (double) vector.ints[row] <= greatest;
	}
	flake_arena_free(arena);
	return within;
}

double
flake_rows_within(PlannerInfo *root, RelOptInfo *rel, AttrNumber attribute, double least,
				  double greatest)
{
	const Trial *trial = rel->amflags & FLAKE_REL_IS_TABLE ? rel->fdw_private : NULL;
	Relation relation;
	int count;

	if (trial == NULL || trial->sample->block_share < 1)
		return -1;
	relation = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
	count = count_within(trial, flake_sample_column(trial->sample, relation, attribute), least,
						 greatest);
	table_close(relation, NoLock);
	return (count + chance_error(trial->sample, count)) * rel->tuples / trial->sample->rows;
}

double
flake_distinct_rows(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *attributes)
{
	Relation relation;
	FlakeSample *sample;
	double distinct;

	if (!has_sample(root, rel))
		return 0;
	relation = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
	sample = flake_sample(relation);
	distinct = sample != NULL ? flake_sample_distinct(sample, relation, attributes) : 0;
	table_close(relation, NoLock);
	return distinct;
}
