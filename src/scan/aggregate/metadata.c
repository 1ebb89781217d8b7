/*
 * Aggregates from the metadata of partitions. Those that it answers do not depend on the order of
 * their input.
 */
#include "postgres.h"

#include "src/am/table.h"
#include "src/scan/aggregate/metadata.h"
#include "src/scan/aggregate/witness.h"

/* Not positive unless the argument is a plain column. Without a scan, it is in the aggregate. */
static AttrNumber
argument_column(const Aggref *aggregate, const FlakePlan *scan)
{
	const Expr *argument = linitial_node(TargetEntry, aggregate->args)->expr;

	if (scan != NULL)
		argument = list_nth(scan->targets, ((const Var *) argument)->varattno - 1);
	if (IsA(argument, RelabelType))
		argument = ((const RelabelType *) argument)->arg;
	if (!IsA(argument, Var))
		return InvalidAttrNumber;
	return ((const Var *) argument)->varattno;
}

/* False unless the argument is a plain column of which the partition has statistics. */
static bool
argument_chunk(const Aggref *aggregate, const FlakePlan *scan, const FlakePartition *partition,
			   FlakeChunkInfo *chunk)
{
	AttrNumber column = argument_column(aggregate, scan);
	int index;

	if (partition->summary == NULL || column <= 0)
		return false;
	index = flake_summary_find(partition->summary, flake_column_id(column));
	if (index >= 0)
		flake_summary_chunk(partition->summary, index, chunk);
	return index >= 0;
}

static bool
can_summarize(const FlakeAccumulatorMethods *methods, const Aggref *aggregate,
			  const FlakePlan *scan, const FlakePartition *partition)
{
	FlakeChunkInfo chunk;

	if (aggregate == NULL || methods->summarize == NULL || aggregate->aggfilter != NULL ||
		aggregate->aggdistinct != NIL || aggregate->aggorder != NIL)
		return false;
	return aggregate->args == NIL ||
		   (argument_chunk(aggregate, scan, partition, &chunk) &&
			methods->can_summarize(&chunk, partition->visible_rows < partition->ref.rows));
}

bool
flake_metadata_may_answer(List *aggregates, const FlakePartition *partition)
{
	ListCell *cell;

	foreach(cell, aggregates)
	{
		const Aggref *aggregate = lfirst_node(Aggref, cell);

		if (!can_summarize(flake_aggregate_function(aggregate->aggfnoid)->methods, aggregate, NULL,
						   partition))
			return false;
	}
	return true;
}

static bool
answers_all(const FlakeGroups *groups, const FlakePlan *scan, const FlakePartition *partition)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		if (!can_summarize(accumulator->methods, accumulator->source, scan, partition))
			return false;
	}
	return true;
}

static void
summarize(FlakeGroups *groups, const FlakePlan *scan, const FlakePartition *partition)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);
		FlakeChunkInfo chunk;
		bool has_chunk = accumulator->arg_count > 0 &&
						 argument_chunk(accumulator->source, scan, partition, &chunk);

		accumulator->methods->summarize(accumulator, groups->repeated[0], partition->visible_rows,
										has_chunk ? &chunk : NULL);
	}
}

List *
flake_summarize_partitions(FlakeGroups *groups, const FlakePlan *scan, Relation relation,
						   List *partitions)
{
	List *unanswered = NIL;
	List *with_hidden_rows = NIL;
	ListCell *cell;

	foreach(cell, partitions)
	{
		FlakePartition *partition = lfirst(cell);

		if (!answers_all(groups, scan, partition))
			unanswered = lappend(unanswered, partition);
		else if (partition->hidden != NULL)
			with_hidden_rows = lappend(with_hidden_rows, partition);
		else
			summarize(groups, scan, partition);
	}
	foreach(cell, groups->accumulators)
	{
		const FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->methods->summarizes_bound && with_hidden_rows != NIL)
			flake_find_witness(relation, argument_column(accumulator->source, scan),
							   accumulator->variant, &with_hidden_rows, &unanswered);
	}
	foreach(cell, with_hidden_rows)
		summarize(groups, scan, lfirst(cell));
	return unanswered;
}
