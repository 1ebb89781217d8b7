/*
 * Reading a file, a program's output or the client's messages.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/arena.h"
#include "src/base/settings.h"
#include "src/load/copy/input.h"

/* Their header would make the build depend on the headers of OpenSSL and Kerberos. */
extern void pq_startmsgread(void);
extern int pq_getbyte(void);
extern int pq_getmessage(StringInfo body, int limit);

#define MAX_DATA_MESSAGE_BYTES ((int) MaxAllocSize - 1)
#define MAX_OTHER_MESSAGE_BYTES 10000

#define READ_BYTES ((Size) RAW_BUF_SIZE)

/* Less than this is not worth handing to another process, however small partitions are. */
#define MIN_RUN_BYTES FLAKE_MEGABYTE

bool
flake_is_whole_run(uint64 records, uint64 bytes)
{
	if (bytes >= FLAKE_MAX_RUN_BYTES)
		return true;
	if (records < (uint64) flake_partition_rows || records % flake_partition_rows != 0)
		return false;
	return bytes >= MIN_RUN_BYTES || flake_skew_handling == FLAKE_SKEW_FORCE;
}

bool
flake_exceeds_one_run(uint64 records, uint64 bytes)
{
	return bytes > FLAKE_MAX_RUN_BYTES ||
		   (records > (uint64) flake_partition_rows && bytes > MIN_RUN_BYTES);
}

FlakeInput *
flake_input_take_over(CopyFromState state, copy_data_source_cb feed)
{
	FlakeInput *input = MemoryContextAlloc(state->copycontext, sizeof(FlakeInput));

	*input = (FlakeInput){
		.state = state,
		.source = state->copy_src,
		.dialect = flake_dialect(&state->opts),
		.buffer = MemoryContextAlloc(state->copycontext, 2 * READ_BYTES + FLAKE_PADDING),
		.capacity = 2 * READ_BYTES,
	};
	flake_input_restart(state, feed);
	return input;
}

void
flake_input_restart(CopyFromState state, copy_data_source_cb feed)
{
	state->copy_src = COPY_CALLBACK;
	state->data_source_cb = feed;
	state->raw_buf_index = state->raw_buf_len = 0;
	state->input_buf_index = state->input_buf_len = 0;
	state->raw_reached_eof = state->input_reached_eof = state->input_reached_error = false;
}

static void
report_lost_client(void)
{
	ereport(ERROR, (errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("unexpected EOF on client connection with an open transaction")));
}

/* A cancel within a message would leave the connection out of step. Returns the message's type. */
static int
receive_message(StringInfo body)
{
	int type;

	HOLD_CANCEL_INTERRUPTS();
	pq_startmsgread();
	type = pq_getbyte();
	if (type == EOF)
		report_lost_client();
	if (type == '\0' || strchr("dcfHS", type) == NULL)
		ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
						errmsg("unexpected message type 0x%02X during COPY from stdin", type)));
	if (pq_getmessage(body, type == 'd' ? MAX_DATA_MESSAGE_BYTES : MAX_OTHER_MESSAGE_BYTES) != 0)
		report_lost_client();
	RESUME_CANCEL_INTERRUPTS();
	return type;
}

/* The messages are CopyData, CopyDone and CopyFail. The protocol has Flush and Sync ignored. */
static Size
read_from_client(StringInfo message, char *destination)
{
	int bytes;

	while (message->cursor == message->len)
	{
		int type = receive_message(message);

		if (type == 'c')
			return 0;
		if (type == 'f')
			ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED),
							errmsg("COPY from stdin failed: %s", pq_getmsgstring(message))));
		CHECK_FOR_INTERRUPTS();
	}
	bytes = Min(message->len - message->cursor, (int) READ_BYTES);
	pq_copymsgbytes(message, destination, bytes);
	return bytes;
}

static Size
read_from_file(FILE *file, char *destination)
{
	Size bytes = fread(destination, 1, READ_BYTES, file);

	if (ferror(file))
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read from COPY file: %m")));
	return bytes;
}

static void
make_room(FlakeInput *input)
{
	if (input->taken > 0)
	{
		memmove(input->buffer, input->buffer + input->taken, input->filled - input->taken);
		input->cut -= input->taken;
		input->filled -= input->taken;
		input->taken = 0;
	}
	if (input->capacity - input->filled < READ_BYTES)
	{
		input->capacity *= 2;
		input->buffer = repalloc(input->buffer, input->capacity + FLAKE_PADDING);
	}
}

static bool
read_more(FlakeInput *input)
{
	char *destination;
	Size bytes;

	if (input->is_drained)
		return false;
	CHECK_FOR_INTERRUPTS();
	make_room(input);
	destination = input->buffer + input->filled;
	bytes = input->source == COPY_FRONTEND ? read_from_client(input->state->fe_msgbuf, destination)
										   : read_from_file(input->state->copy_file, destination);
	input->filled += bytes;
	input->is_drained = bytes == 0;
	return bytes > 0;
}

/* A client may send more after an end-of-data marker. A file or a program is not read on. */
void
flake_input_give_back(FlakeInput *input)
{
	while (input->source == COPY_FRONTEND && read_more(input))
		input->taken = input->cut = input->filled;
	input->state->copy_src = input->source;
	input->state->raw_reached_eof = input->is_drained;
}

bool
flake_input_look_ahead(FlakeInput *input, Size bytes)
{
	while (input->filled - input->cut < bytes)
		if (!read_more(input))
			return false;
	return true;
}

bool
flake_input_is_large_file(const FlakeInput *input)
{
	struct stat status;

	return input->source == COPY_FILE && fstat(fileno(input->state->copy_file), &status) == 0 &&
		   S_ISREG(status.st_mode) && (uint64) status.st_size > FLAKE_MAX_RUN_BYTES;
}

bool
flake_input_find_record(FlakeInput *input, bool may_read)
{
	while (!input->is_stuck)
	{
		FlakeSplit outcome = flake_split(input->dialect, input->buffer + input->cut,
										 input->buffer + input->filled, &input->next);

		if (outcome == FLAKE_SPLIT_END_MARKER || input->next.length > FLAKE_MAX_RECORD_BYTES)
			input->is_stuck = true;
		else if (outcome == FLAKE_SPLIT_FOUND)
			return true;
		else if (!may_read)
			return false;
		else if (!read_more(input))
		{
			input->next.length = input->filled - input->cut;
			return input->next.length > 0;
		}
	}
	return false;
}
