/*
 * Evaluates a window function's arguments on the rows that it asks for.
 */
#include "postgres.h"

#include "src/scan/operator/pipeline.h"
#include "src/scan/window/arguments.h"

static FlakeVector
load_column(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	const FlakePageCursor *cursor = &((FlakeArguments *) source)->cursor;
	FlakeVector rest = flake_vector_slice(flake_page_column(cursor, column - 1),
										  (int) (cursor->first - cursor->page->first));

	return flake_vector_gather(&rest, positions, count, arena);
}

void
flake_arguments_init(FlakeArguments *arguments, FlakeStage *stage, List *exprs)
{
	arguments->source.load = load_column;
	arguments->program = flake_stage_program(stage, stage->plan->columns);
	arguments->exprs = flake_compile_list(arguments->program, exprs);
	arguments->vectors = palloc(sizeof(FlakeVector) * list_length(exprs));
}

void
flake_arguments_open(FlakeArguments *arguments, FlakePages *pages, bool wants_all_rows)
{
	flake_program_reset(arguments->program);
	flake_page_cursor_init(&arguments->cursor, pages);
	arguments->arena = flake_arena_create(CurrentMemoryContext);
	arguments->wants_all_rows = wants_all_rows;
	arguments->declined_page = -1;
}

/* For some rows of the cursor's page. False if they are declined. */
static bool
evaluate(FlakeArguments *arguments, int64 first, int64 end, bool speculative)
{
	FlakeProgram *program = arguments->program;
	FlakeBatch *batch;
	ListCell *cell;

	arguments->cursor.first = first;
	arguments->cursor.end = end;
	arguments->source.count = (int) (end - first);
	program->speculative = speculative;
	program->produced = 0;
	program->batches++;
	flake_arena_reset(arguments->arena);
	batch = flake_batch_create(&arguments->source, NULL, arguments->source.count,
							   list_length(program->nodes), arguments->arena);
	foreach(cell, arguments->exprs)
	{
		const FlakeVector *vector = flake_evaluate(lfirst(cell), batch);

		if (vector == NULL)
			return false;
		arguments->vectors[foreach_current_index(cell)] = *vector;
	}
	return true;
}

void
flake_arguments_evaluate(FlakeArguments *arguments, int64 first, int64 end)
{
	FlakePageCursor whole;

	flake_page_cursor_move(&arguments->cursor, first);
	whole = arguments->cursor;
	if (arguments->declined_page != whole.first &&
		evaluate(arguments, whole.first, whole.end, !arguments->wants_all_rows))
		return;
	arguments->declined_page = whole.first;

	/* Now only results that are too large are declined, and never those of a single row. */
	end = Min(end, whole.end);
	while (!evaluate(arguments, first, end, false))
		end = first + (end - first + 3) / 4;
}
