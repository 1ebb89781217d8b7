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

#define SAMPLE_BATCHES (FLAKE_SAMPLE_ROWS / FLAKE_BATCH_ROWS + 1)

/* Some of the sampled rows. */
typedef struct Selection
{
	int counts[SAMPLE_BATCHES];
	const FlakePosition *positions[SAMPLE_BATCHES];
} Selection;

/* What flake_check_rows() leaves in the relation's fdw_private, which a table has no use for. */
typedef struct Trial
{
	FlakeSource source;
	FlakeSample *sample;
	Relation relation;
	int batch; /* that is the source's block */
	Selection passed;
} Trial;

static int
batch_rows(const FlakeSample *sample, int batch)
{
	return Max(Min(sample->rows - batch * FLAKE_BATCH_ROWS, FLAKE_BATCH_ROWS), 0);
}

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
	FlakeVector all = flake_row_store_slice(
		flake_sample_column(trial->sample, trial->relation, column), 0,
		trial->batch * FLAKE_BATCH_ROWS, batch_rows(trial->sample, trial->batch), arena);

	return flake_vector_gather(&all, positions, count, arena);
}

/* Leaves the rows that passed as they are if a batch is declined. */
static bool
narrow(Trial *trial, FlakeExpr *condition, FlakeArena *arena)
{
	Selection passed = trial->passed;

	for (trial->batch = 0; trial->batch < SAMPLE_BATCHES; trial->batch++)
	{
		const FlakePosition **positions = &passed.positions[trial->batch];
		int *count = &passed.counts[trial->batch];
		FlakePosition *selected;

		if (*count == 0)
			continue;
		*count = flake_select(condition,
							  flake_batch_create(&trial->source, *positions, *count,
												 list_length(condition->program->nodes), arena),
							  &selected);
		if (*count < 0)
			return false;
		selected = (FlakePosition *) flake_positions_compose(*positions, selected, *count, arena);
		*positions = memcpy(MemoryContextAlloc(GetMemoryChunkContext(trial),
											   sizeof(FlakePosition) * *count + FLAKE_PADDING),
							selected, sizeof(FlakePosition) * *count);
		flake_arena_reset(arena);
	}
	trial->passed = passed;
	return true;
}

static bool
try_condition(Trial *trial, FlakeProgram *program, Expr *clause, FlakeArena *arena)
{
	FlakeExpr *condition;

	if (contain_mutable_functions((Node *) clause) || needs_executor((Node *) clause, trial))
		return false;
	fix_opfuncids((Node *) clause);
	condition = flake_compile(program, clause);
	return flake_row_wise_parts(list_make1(condition)) == NIL && narrow(trial, condition, arena);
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
	for (int batch = 0; batch < SAMPLE_BATCHES; batch++)
		trial->passed.counts[batch] = batch_rows(trial->sample, batch);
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

static int
most_in_a_piece(const Trial *trial)
{
	const FlakeSamplePiece *piece = trial->sample->pieces;
	int in_piece = 0;
	int most = 0;

	for (int batch = 0; batch < SAMPLE_BATCHES; batch++)
	{
		for (int index = 0; index < trial->passed.counts[batch]; index++)
		{
			int row = batch * FLAKE_BATCH_ROWS + trial->passed.positions[batch][index];

			for (; row >= piece->first + piece->count; piece++)
				in_piece = 0;
			in_piece++;
			most = Max(most, in_piece);
		}
	}
	return most;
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
	double error;

	for (int batch = 0; batch < SAMPLE_BATCHES; batch++)
		count += trial->passed.counts[batch];
	error = chance_error(sample, count);
	if (sample->block_share < 1)
		error += count > 0 ? most_in_a_piece(trial) : sample->pieces[0].count;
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
		tried = try_conditions(root, rel, trial);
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

	for (int batch = 0; batch < SAMPLE_BATCHES; batch++)
	{
		FlakeVector vector;

		if (trial->passed.counts[batch] == 0)
			continue;
		vector = flake_row_store_slice(values, 0, batch * FLAKE_BATCH_ROWS,
									   batch_rows(trial->sample, batch), arena);
		for (int index = 0; index < trial->passed.counts[batch]; index++)
		{
			int row = trial->passed.positions[batch][index];

			within += !flake_vector_is_null(&vector, row) && (double) vector.ints[row] >= least &&
					  (double) vector.ints[row] <= greatest;
		}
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
