/*
 * How files are loaded. The fast ways handle no error that is raised: they are tried in a
 * subtransaction, on fewer files after each failure, until the file that fails is alone. That one
 * is loaded carefully, which does the same with the rows of each batch.
 *
 * The size of an attempt halves after a failure and doubles after a success, so the work that is
 * rolled back stays within a multiple of the work that is kept, however many records are bad.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/base/attempt.h"
#include "src/load/file/queue.h"
#include "src/load/ingest/insert.h"
#include "src/load/ingest/spread.h"
#include "src/load/ingest/tally.h"

/* The leader's work on one file. */
typedef struct Pass
{
	FlakeInsertion insertion;
	FlakeFileLoad *load;
	int file;
	FlakeShaper *shaper;
	uint64 counted_bytes;
	uint64 inserted;  /* by the last statement */
	int window;		  /* the rows to try next */
	ErrorData *cause; /* under abort: the error whose record is sought */
} Pass;

typedef struct Window
{
	FlakeFileLoad *load;
	int first;
	int count;
	bool is_direct;
	FlakeFileQueue *queue; /* for loading serially */
} Window;

static void
reject(void *argument, const FlakeFault *fault)
{
	const Pass *pass = argument;

	flake_tally_fault(pass->load, pass->file, fault);
}

static void
begin_pass(Pass *pass, const FlakeFileEntry *entry, FlakeRejection rejection)
{
	FlakeFileLoad *load = pass->load;
	FlakeFileSource *source = flake_source_open_for(load->target, &load->set, entry, &load->spot);

	pass->shaper = flake_shaper_create(load->target, source, rejection);
	pass->insertion =
		(FlakeInsertion){&pass->shaper->rows, .spot = &load->spot, .shown_bytes = load->bytes};
}

static void
end_pass(Pass *pass)
{
	FlakeFileLoad *load = pass->load;

	load->spot.is_reading = true;
	load->files[pass->file]->digest = flake_file_digest(pass->shaper->source->file);
	load->spot.is_reading = false;
	flake_source_close(pass->shaper->source);
}

static bool
read_batch(FlakeInsertion *insertion)
{
	Pass *pass = (Pass *) insertion;
	const FlakeFile *file = pass->shaper->source->file;

	if (!flake_shaper_next(pass->shaper))
		return false;
	flake_tally_rows(pass->load, pass->file, 0, file->bytes_read - pass->counted_bytes);
	pass->counted_bytes = file->bytes_read;
	insertion->shown_bytes = pass->load->bytes;
	insertion->next = 0;
	insertion->end = pass->shaper->rows.count;
	return true;
}

static void
insert_rows(void *argument)
{
	Pass *pass = argument;

	pass->insertion.shown_rows = pass->load->rows;
	pass->inserted = flake_insert_rows(pass->load->target, &pass->insertion);
	pass->load->files[pass->file]->has_kept_records |= pass->insertion.has_fed;
}

/* As one COPY statement. */
static void
load_serially(FlakeFileLoad *load, int file, const FlakeFileEntry *entry)
{
	Pass pass = {.load = load, .file = file};

	begin_pass(&pass, entry,
			   (FlakeRejection){load->on_error == FLAKE_ON_ERROR_CONTINUE ? reject : NULL, &pass});
	pass.insertion.refill = read_batch;
	insert_rows(&pass);
	flake_tally_rows(load, file, pass.inserted, 0);
	end_pass(&pass);
}

/* A missing privilege or table would fail every row alike. A trigger may raise any other code. */
static bool
blames_row(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_FEATURE_NOT_SUPPORTED:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return false;
		default:
			return !flake_error_is_circumstance(error);
	}
}

/* Alone, a row may fail for another reason: it may refer to one that comes later in the file. */
static void
raise_cause(const Pass *pass, const ErrorData *error)
{
	const FlakeSpot *spot = &pass->load->spot;
	ErrorData *cause = pass->cause;

	if (strcmp(cause->message, error->message) == 0 &&
		(cause->detail == NULL || error->detail == NULL ||
		 strcmp(cause->detail, error->detail) == 0))
		cause->context = psprintf("file \"%s\", %s", spot->file, flake_spot_text(spot));
	ReThrowError(cause);
}

static void
reject_row(Pass *pass, int row, const ErrorData *error)
{
	FlakeSpot *spot = &pass->load->spot;
	const FlakeLoadRows *rows = &pass->shaper->rows;
	const char *column =
		spot->column != NULL ? spot->column : flake_violated_columns(pass->load->target, error);
	FlakeFault fault;

	flake_spot_move(spot, rows->records[row], rows->lines != NULL ? rows->lines[row] : 0);
	spot->column = column;
	if (pass->cause != NULL)
		raise_cause(pass, error);
	fault = flake_fault_of_error(error, *spot);
	reject(pass, &fault);
	flake_spot_move(spot, 0, 0);
}

static void
insert_batch_carefully(Pass *pass)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake attempt", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int row = 0; row < pass->shaper->rows.count; MemoryContextReset(scratch))
	{
		int count = Min(pass->window, pass->shaper->rows.count - row);
		ErrorData *error;

		pass->insertion.next = row;
		pass->insertion.end = row + count;
		error = flake_attempt(insert_rows, pass);
		if (error == NULL)
		{
			flake_tally_rows(pass->load, pass->file, pass->inserted, 0);
			pass->window = Min(2 * pass->window, FLAKE_BATCH_ROWS);
			row += count;
			continue;
		}
		if (!blames_row(error))
			ReThrowError(error);
		flake_tally_show(pass->load);
		pass->window = Max(count / 2, 1);
		if (count == 1)
			reject_row(pass, row++, error);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* The error only serves to roll the rows back. */
static void
load_carefully(void *argument)
{
	Pass *pass = argument;
	FlakeLoadedFile *file = pass->load->files[pass->file];

	begin_pass(pass, file->entry, (FlakeRejection){reject, pass, .catches_errors = true});
	while (read_batch(&pass->insertion))
		insert_batch_carefully(pass);
	end_pass(pass);
	file->has_failed =
		pass->load->on_error == FLAKE_ON_ERROR_SKIP_FILE && file->first_error != NULL;
	if (file->has_failed)
		elog(ERROR, "the file is skipped");
}

/* A file that cannot be read to its end leaves no row, so that it can be repaired and loaded. */
static void
salvage(FlakeFileLoad *load, int file)
{
	Pass pass = {.load = load, .file = file, .window = FLAKE_BATCH_ROWS};
	ErrorData *error = flake_attempt(load_carefully, &pass);
	FlakeFault fault;

	if (error == NULL)
		return;
	flake_tally_undo(load, file, 1, true);
	if (load->files[file]->has_failed)
		return;
	if (!load->spot.is_reading || flake_error_is_circumstance(error) ||
		error->sqlerrcode == ERRCODE_INVALID_PARAMETER_VALUE)
		ReThrowError(error);
	load->files[file]->has_failed = true;
	fault = flake_fault_of_error(error, (FlakeSpot){0});
	flake_tally_fault(load, file, &fault);
}

/* Foreign keys and deferrable constraints are checked at the statement's end, with no row at hand.
 */
static void
raise_with_record(const Window *window, ErrorData *error)
{
	Pass pass = {
		.load = window->load, .file = window->first, .window = FLAKE_BATCH_ROWS, .cause = error};

	if (!window->is_direct && window->load->spot.record == 0 &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		load_carefully(&pass);
	ReThrowError(error);
}

static void
load_window(void *argument)
{
	const Window *window = argument;

	if (window->is_direct)
		flake_load_directly(window->load, window->first, window->count);
	else
		load_serially(window->load, window->first,
					  flake_file_queue_take(window->queue, window->first));
}

/* False if the files must be tried again, with the window as it is then. */
static bool
try_window(Window *window)
{
	FlakeFileLoad *load = window->load;
	ErrorData *error = flake_attempt(load_window, window);

	if (error == NULL)
		return true;
	if (flake_error_is_circumstance(error))
		ReThrowError(error);
	flake_tally_undo(load, window->first, window->count, false);

	/* Something cannot be done in parallel mode, such as a serial column's default. */
	if (window->is_direct && error->sqlerrcode == ERRCODE_INVALID_TRANSACTION_STATE)
		window->is_direct = false;
	else if (load->on_error == FLAKE_ON_ERROR_ABORT)
		raise_with_record(window, error);
	else if (window->count > 1)
		window->count /= 2;
	else
	{
		salvage(load, window->first);
		return true;
	}
	return false;
}

static FlakeFileQueue *
queue_files(const FlakeFileLoad *load)
{
	List *entries = NIL;

	for (int file = 0; file < load->file_count; file++)
		entries = lappend(entries, unconstify(FlakeFileEntry *, load->files[file]->entry));
	return flake_file_queue_create(load->set.location, entries);
}

void
flake_load_files(FlakeFileLoad *load)
{
	ErrorContextCallback context = {error_context_stack, flake_spot_context, &load->spot};
	Window window = {load, 0, load->file_count, flake_target_is_parallel_safe(load->target),
					 queue_files(load)};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake files", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	flake_tally_begin(load);
	caller = MemoryContextSwitchTo(scratch);
	error_context_stack = &context;
	while (window.first < load->file_count)
	{
		bool is_done;

		window.count = window.is_direct ? Min(window.count, load->file_count - window.first) : 1;
		is_done = try_window(&window);
		load->spot = (FlakeSpot){0};
		CommandCounterIncrement();
		if (is_done)
		{
			flake_tally_settle(load, window.first, window.count);
			window.first += window.count;
			window.count *= 2;
		}
		MemoryContextReset(scratch);
	}
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	flake_file_queue_free(window.queue);
	flake_tally_end(load);
}
