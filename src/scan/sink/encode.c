/*
 * The Encode stage. A pipeline of its own computes generated columns and CHECK constraints, so that
 * they are evaluated only for rows that PostgreSQL does not get.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/engine.h"
#include "src/scan/operator/pipeline.h"
#include "src/scan/operator/relay.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/sink/encode.h"
#include "src/scan/sink/scribe.h"
#include "src/scan/sink/sink.h"

#define TIE_MASK ((1 << FLAKE_ORDINAL_TIE_BITS) - 1)

typedef struct Encoding
{
	FlakeRelay relay;
	FlakeOrdinalPath path;
	Oid table;
	FlakeParallelWrite *write;

	/* Made for a team. The values are a row's columns and its ordinal. */
	FlakeSource source;
	FlakeBatch *input_batch;
	FlakePipeline *pipeline;
	FlakeCounters pipeline_counters;
	List *values;
	FlakeExpr *check;

	/* Of an execution with a team. */
	FlakeLeftovers *leftovers;
	FlakeScribe *scribe;
	FlakeArena *arena;
	bool has_read_input;
	int64 last_ordinal;
	int64 ties;
	FlakeString refused; /* the first row that broke a rule, packed; or empty */
	int64 refused_key;
} Encoding;

static const FlakeRowRules *
rules_of(const Encoding *self)
{
	return &((const FlakeEncodePlan *) self->relay.base.plan)->rules;
}

static FlakeStage *
input_of(const Encoding *self)
{
	return linitial(self->relay.base.inputs);
}

static Encoding *
owner_of(FlakeSource *source)
{
	return (Encoding *) ((char *) source - offsetof(Encoding, source));
}

static bool
advance_input(FlakeSource *source)
{
	Encoding *self = owner_of(source);

	self->input_batch = flake_stage_next(input_of(self));
	source->count = self->input_batch ? self->input_batch->count : 0;
	return source->count > 0;
}

static FlakeVector
load_input(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
		   FlakeArena *arena)
{
	Encoding *self = owner_of(source);

	return *flake_stage_target(input_of(self),
							   flake_batch_narrow(self->input_batch, positions, count), column - 1);
}

static void
create_pipeline(Encoding *self)
{
	FlakeStage *stage = &self->relay.base;
	MemoryContext caller = MemoryContextSwitchTo(stage->engine->context);
	FlakeProgram *program = flake_stage_program(stage, stage->plan->columns);
	const FlakeRowRules *rules = OidIsValid(self->table) ? rules_of(self) : &(FlakeRowRules){0};
	List *targets;

	self->values = flake_compile_list(program, rules->values);
	for (int column = list_length(self->values); column <= stage->target_count; column++)
		self->values =
			lappend(self->values, flake_compile(program, flake_plan_column(stage->plan, column)));
	self->check = rules->check ? flake_compile(program, rules->check) : NULL;
	targets = self->check ? lappend(list_copy(self->values), self->check) : self->values;
	self->source = (FlakeSource){.advance = advance_input, .load = load_input};
	self->pipeline = flake_pipeline_create(stage, &self->source, program, NIL, targets, NULL,
										   &self->pipeline_counters);
	MemoryContextSwitchTo(caller);
}

/* Rows */

/* Batches that continue one row's matches get rising keys, so that they can go to several owners.
 */
static FlakeVector
make_keys(Encoding *self, const FlakeVector *ordinals, FlakeBatch *batch)
{
	int64 *keys = flake_arena_array(batch->arena, int64, batch->count);
	int64 tie;

	for (int row = 0; row < batch->count; row++)
		keys[row] = flake_vector_is_null(ordinals, row) ? FLAKE_NO_ORDINAL : ordinals->ints[row];
	self->ties = keys[0] == self->last_ordinal ? self->ties + 1 : 0;
	self->last_ordinal = keys[batch->count - 1];
	tie = self->ties & TIE_MASK;
	for (int row = 0; row < batch->count; row++)
		keys[row] |= tie;
	return (FlakeVector){.kind = FLAKE_INT, .ints = keys};
}

static const FlakeVector *
keyed_rows(Encoding *self, FlakeBatch *batch)
{
	int last = self->relay.base.target_count;
	FlakeVector *columns = flake_arena_array(batch->arena, FlakeVector, last + 1);

	for (int column = 0; column <= last; column++)
		columns[column] = *flake_evaluate(list_nth(self->values, column), batch);
	columns[last] = make_keys(self, &columns[last], batch);
	return columns;
}

/* The first row that breaks a rule, or the number of rows. */
static int
first_refused(const Encoding *self, const FlakeVector *columns, FlakeBatch *batch)
{
	const FlakeVector *passes = self->check ? flake_evaluate(self->check, batch) : NULL;
	int first = passes ? 0 : batch->count;
	ListCell *cell;

	while (first < batch->count && passes->ints[first] != 0)
		first++;
	foreach(cell, rules_of(self)->not_null)
	{
		const bool *nulls = columns[lfirst_int(cell)].nulls;
		const bool *found = nulls ? memchr(nulls, true, first) : NULL;

		if (found != NULL)
			first = (int) (found - nulls);
	}
	return first;
}

/* Earlier rows are still checked, in all processes, so that the error is the one that heap gives.
 */
static void
refuse(Encoding *self, const FlakeVector *columns, int row)
{
	int last = self->relay.base.target_count;
	int64 key = columns[last].ints[row];

	if (self->refused.length > 0 && self->refused_key <= key)
		return;
	self->refused_key = key;
	flake_arena_reset(self->arena);
	flake_wire_pack(columns, last + 1, row, row + 1, self->arena, &self->refused);
	flake_stop_after(&self->path, key);
}

static void
read_input(Encoding *self)
{
	FlakeBatch *batch;

	while ((batch = flake_pipeline_next(self->pipeline)) != NULL)
	{
		const FlakeVector *columns = keyed_rows(self, batch);
		int row = self->scribe ? first_refused(self, columns, batch) : batch->count;

		if (row < batch->count)
			refuse(self, columns, row);
		else if (self->scribe == NULL)
			flake_leftovers_add(self->leftovers, columns, batch->count);
		else if (self->refused.length == 0)
			flake_scribe_add(self->scribe, columns, batch->count);
	}
	if (self->scribe != NULL)
		flake_scribe_end_input(self->scribe);
}

/* In all processes: makes the first of the refused rows the relay's, if there is one. */
static bool
agree_on_refusal(Encoding *self)
{
	FlakeStage *stage = &self->relay.base;
	FlakeString *messages = flake_all_gather(stage, self->refused, self->arena);
	const FlakeVector *first = NULL;
	int last = stage->target_count;

	for (int process = 0; process < flake_processes(stage); process++)
	{
		FlakeVector *row = flake_arena_array(self->arena, FlakeVector, last + 1);

		if (messages[process].length == 0)
			continue;
		flake_wire_unpack(messages[process], row, last + 1, self->arena);
		if (first == NULL || row[last].ints[0] < first[last].ints[0])
			first = row;
	}
	self->relay.columns = first;
	return first != NULL;
}

/* The stage */

static void
init_encode(FlakeStage *stage)
{
	((Encoding *) stage)->path = flake_ordinal_path(linitial(stage->inputs));
}

static void
prepare_encode(FlakeStage *stage)
{
	flake_encode_set_table(stage, InvalidOid, NULL);
}

void
flake_encode_set_table(FlakeStage *stage, Oid table, FlakeParallelWrite *write)
{
	((Encoding *) stage)->table = table;
	((Encoding *) stage)->write = write;
}

const FlakeOrdinalPath *
flake_encode_path(const FlakeStage *stage)
{
	return &((const Encoding *) stage)->path;
}

/* CREATE TABLE AS has no table until it runs, so the plan cannot name it. */
static void
announce_table(Encoding *self)
{
	FlakeChannel *channel = flake_channel_create(&self->relay.base);
	FlakeString message = {(const char *) &self->table, sizeof(Oid)};

	if (flake_own_process(&self->relay.base) == 0)
		flake_channel_send(channel, FLAKE_ANY_PROCESS, message);
	else
		flake_channel_receive(channel, 0, true, &message);
	self->table = *(const Oid *) message.data;
}

static void
open_encode(FlakeStage *stage)
{
	Encoding *self = (Encoding *) stage;
	FlakeStage *input = input_of(self);

	if (stage->team != NULL)
	{
		announce_table(self);
		create_pipeline(self);
		flake_pipeline_open(self->pipeline, false);
		self->arena = flake_arena_create(CurrentMemoryContext);
		self->leftovers = flake_leftovers_create(stage, input->target_types, input->target_count);
		if (OidIsValid(self->table))
			self->scribe =
				flake_scribe_create(stage, self->table, self->write, &self->path, self->leftovers,
									input->target_types, input->target_count);
		self->has_read_input = false;
		self->last_ordinal = -1;
		self->refused = flake_empty_string;
	}
	flake_stage_open(input, stage->may_stop);
}

/* Returns 1 if the leader has a refused row to yield. */
static int
run_team(Encoding *self)
{
	FlakeStage *stage = &self->relay.base;

	read_input(self);
	self->has_read_input = true;
	if (agree_on_refusal(self))
		return flake_own_process(stage) == 0;
	flake_stage_close(input_of(self));
	flake_leftovers_share(self->leftovers, self->scribe == NULL);
	if (self->scribe != NULL)
		flake_scribe_finish(self->scribe);
	return 0;
}

static int
advance_encode(FlakeStage *stage)
{
	Encoding *self = (Encoding *) stage;
	int count = 0;

	if (stage->team == NULL)
		return flake_relay_advance(stage);
	self->relay.batch = NULL;
	if (!self->has_read_input)
		count = run_team(self);
	if (self->scribe != NULL)
		return count;
	return flake_leftovers_next(self->leftovers, &self->relay.columns, &(bool){false});
}

static void
close_encode(FlakeStage *stage)
{
	Encoding *self = (Encoding *) stage;

	if (self->scribe != NULL)
		flake_scribe_close(self->scribe);
	if (self->leftovers != NULL)
	{
		flake_leftovers_close(self->leftovers);
		flake_pipeline_close(self->pipeline);
	}
	self->scribe = NULL;
	self->leftovers = NULL;
}

const FlakePlanKind flake_encode_kind = {
	.expression_members = {offsetof(FlakeEncodePlan, rules.values),
						   offsetof(FlakeEncodePlan, rules.check)},
	.node_members = {offsetof(FlakeEncodePlan, rules.not_null)},
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Encoding),
	.init = init_encode,
	.prepare = prepare_encode,
	.open = open_encode,
	.advance = advance_encode,
	.load = flake_relay_load,
	.close = close_encode,
};
