/*
 * Channels over a team's queues. Each message names its channel, and one that is read while another
 * channel is wanted waits in an inbox.
 *
 * A sender ends a channel with a mark, so a queue that is detached before its mark means a lost
 * process and never passes for the end of the data.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "src/scan/engine.h"
#include "src/scan/memory/tape.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/parallel/team.h"

/* Messages are short-lived, so they stay in memory up to this much whatever the budget says. */
#define ALWAYS_FILED_BYTES ((Size) 1024 * 1024)

typedef struct Header
{
	int32 stage;
	int32 channel;
	int64 is_mark;
} Header;

typedef struct Letter
{
	struct Letter *next;
	Size length;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Letter;

/* One sender's messages that have not been received: first the letters, then the tape. */
typedef struct Inbox
{
	Letter *first;
	Letter *last;
	FlakeTape *tape;
	FlakeTapeReader *reader;
	bool has_ended;
} Inbox;

struct FlakeChannel
{
	FlakeTeam *team;
	Header header;
	Inbox *inboxes;
	Letter **delivered; /* by sender, from FLAKE_ANY_PROCESS on */
	int next_sender;
};

int
flake_processes(const FlakeStage *stage)
{
	return stage->team ? stage->team->processes : 1;
}

int
flake_own_process(const FlakeStage *stage)
{
	return stage->team ? stage->team->self : 0;
}

/* Another process may use a channel before this one has created it. */
static FlakeChannel *
find_channel(FlakeTeam *team, int stage, int number)
{
	MemoryContext caller = MemoryContextSwitchTo(team->context);

	while (list_length(team->channels[stage]) <= number)
	{
		FlakeChannel *channel = palloc(sizeof(FlakeChannel));

		*channel = (FlakeChannel){
			.team = team,
			.header = {stage, list_length(team->channels[stage])},
			.inboxes = palloc0(sizeof(Inbox) * team->processes),
			.delivered = (Letter **) palloc0(sizeof(Letter *) * (team->processes + 1)) + 1};
		channel->inboxes[team->self].has_ended = true;
		team->channels[stage] = lappend(team->channels[stage], channel);
	}
	MemoryContextSwitchTo(caller);
	return list_nth(team->channels[stage], number);
}

FlakeChannel *
flake_channel_create(FlakeStage *stage)
{
	return find_channel(stage->team, stage->number, stage->team->channels_made[stage->number]++);
}

static Letter *
copy_letter(FlakeTeam *team, FlakeString message)
{
	Letter *letter = MemoryContextAllocHuge(team->context, offsetof(Letter, data) + message.length +
															   FLAKE_PADDING);

	letter->next = NULL;
	letter->length = message.length;
	memcpy(letter->data, message.data, message.length);
	return letter;
}

static void
file_message(FlakeTeam *team, Inbox *inbox, FlakeString message)
{
	FlakeAccount *filed = &team->filed;
	Letter *letter;

	if (inbox->tape == NULL && inbox->first != NULL &&
		filed->used > Max(flake_account_allowance(filed) / 2, ALWAYS_FILED_BYTES))
	{
		MemoryContext caller = MemoryContextSwitchTo(team->context);

		inbox->tape = flake_tape_create(filed, 0);
		inbox->reader = flake_tape_read(inbox->tape);
		MemoryContextSwitchTo(caller);
	}
	if (inbox->tape != NULL)
	{
		flake_tape_write(inbox->tape, message);
		return;
	}
	letter = copy_letter(team, message);
	*(inbox->first ? &inbox->last->next : &inbox->first) = letter;
	inbox->last = letter;
	flake_account_set(filed, filed->used + message.length);
}

static void
drop_tape(Inbox *inbox)
{
	if (inbox->tape != NULL)
		flake_tape_free(inbox->tape);
	inbox->tape = NULL;
}

static Letter *
take_letter(FlakeTeam *team, Inbox *inbox)
{
	Letter *letter = inbox->first;
	FlakeString message;

	if (letter != NULL)
	{
		inbox->first = letter->next;
		flake_account_set(&team->filed, team->filed.used - letter->length);
		return letter;
	}
	if (inbox->tape != NULL && flake_tape_next(inbox->reader, &message))
		return copy_letter(team, message);
	drop_tape(inbox);
	return NULL;
}

static FlakeEngine *
engine_of(const FlakeTeam *team)
{
	return ((FlakeStage *) linitial(team->stages))->engine;
}

/* Files one message from a sender's queue. */
static shm_mq_result
read_queue(FlakeTeam *team, int sender)
{
	Size length;
	void *data;
	shm_mq_result result = shm_mq_receive(team->peers[sender].from, &length, &data, true);
	const Header *header = data;
	Inbox *inbox;

	if (result != SHM_MQ_SUCCESS)
		return result;
	engine_of(team)->steps++;
	inbox = &find_channel(team, header->stage, header->channel)->inboxes[sender];
	if (header->is_mark)
		inbox->has_ended = true;
	else
		file_message(
			team, inbox,
			(FlakeString){(const char *) (header + 1), (uint32) (length - sizeof(Header))});
	return result;
}

static void
wait_for_queues(FlakeTeam *team)
{
	FlakeEngine *engine = engine_of(team);
	FlakeMeter *meter = flake_clock_switch(&engine->clock, NULL);
	uint64 since = flake_now();

	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	engine->steps++;
	flake_skew_log_idle(&team->board.logs[team->self], since);
	flake_clock_switch(&engine->clock, meter);
}

/* Messages are filed meanwhile, since their sender may be the one that has the work. */
void
flake_team_idle(FlakeTeam *team, uint64 steps)
{
	CHECK_FOR_INTERRUPTS();
	if (engine_of(team)->steps != steps)
		return;
	for (int sender = 0; sender < team->processes; sender++)
	{
		if (sender != team->self && read_queue(team, sender) == SHM_MQ_DETACHED &&
			!flake_board_has_finished(&team->board, sender))
			flake_team_give_up(team);
	}
	if (engine_of(team)->steps == steps)
		wait_for_queues(team);
}

/* A worker may have finished and gone. If it failed instead, whoever waits for its mark notices. */
static void
send_message(FlakeTeam *team, int recipient, Header header, FlakeString message)
{
	shm_mq_iovec parts[] = {{(const char *) &header, sizeof(header)},
							{message.data, message.length}};
	shm_mq_result result;

	while ((result = shm_mq_sendv(team->peers[recipient].to, parts, lengthof(parts), true, true)) ==
		   SHM_MQ_WOULD_BLOCK)
	{
		bool read_any = false;

		CHECK_FOR_INTERRUPTS();
		for (int sender = 0; sender < team->processes; sender++)
			read_any |= sender != team->self && read_queue(team, sender) == SHM_MQ_SUCCESS;
		if (!read_any)
			wait_for_queues(team);
	}
	if (result == SHM_MQ_DETACHED && recipient == 0)
		flake_team_give_up(team);
}

void
flake_channel_send(FlakeChannel *channel, int recipient, FlakeString message)
{
	FlakeTeam *team = channel->team;

	if (message.length > MaxAllocSize - sizeof(Header))
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("message of %u bytes is too large for a worker", message.length),
						errhint("Set max_parallel_workers_per_gather to 0 for this query.")));
	for (int other = 0; other < team->processes; other++)
	{
		if (other != team->self && (recipient == other || recipient == FLAKE_ANY_PROCESS))
			send_message(team, other, channel->header, message);
	}
}

void
flake_channel_send_rows(FlakeChannel *channel, int recipient, const FlakeVector *columns,
						int column_count, int count, FlakeArena *arena)
{
	FlakeArena later = {.context = arena->context}; /* so that large messages do not pile up */

	for (int first = 0; first < count;)
	{
		FlakeString message;

		first = flake_wire_pack(columns, column_count, first, count, first == 0 ? arena : &later,
								&message);
		flake_channel_send(channel, recipient, message);
		flake_arena_free(&later);
	}
}

void
flake_channel_finish(FlakeChannel *channel)
{
	FlakeTeam *team = channel->team;
	Header mark = channel->header;

	mark.is_mark = true;
	for (int other = 0; other < team->processes; other++)
	{
		if (other != team->self)
			send_message(team, other, mark, flake_empty_string);
	}
}

/* A queue is read only as far as this channel needs, so that a sender who is ahead has to wait. */
static Letter *
poll_sender(FlakeChannel *channel, int sender)
{
	Inbox *inbox = &channel->inboxes[sender];
	Letter *letter;

	while ((letter = take_letter(channel->team, inbox)) == NULL && !inbox->has_ended)
	{
		shm_mq_result result = read_queue(channel->team, sender);

		CHECK_FOR_INTERRUPTS();
		if (result == SHM_MQ_DETACHED)
			flake_team_give_up(channel->team);
		if (result == SHM_MQ_WOULD_BLOCK)
			break;
	}
	return letter;
}

/* Sets "may_come" if there is none yet, but a sender has not finished. */
static Letter *
poll_senders(FlakeChannel *channel, int wanted, bool *may_come)
{
	int processes = channel->team->processes;

	*may_come = false;
	for (int tries = wanted == FLAKE_ANY_PROCESS ? processes : 1; tries > 0; tries--)
	{
		int sender = wanted == FLAKE_ANY_PROCESS ? channel->next_sender : wanted;
		Letter *letter = poll_sender(channel, sender);

		channel->next_sender = (sender + 1) % processes;
		if (letter != NULL)
			return letter;
		*may_come |= !channel->inboxes[sender].has_ended;
	}
	return NULL;
}

static void
deliver(FlakeChannel *channel, int sender, Letter *letter)
{
	if (channel->delivered[sender] != NULL)
		pfree(channel->delivered[sender]);
	channel->delivered[sender] = letter;
}

bool
flake_channel_receive(FlakeChannel *channel, int sender, bool wait, FlakeString *message)
{
	Letter *letter;
	bool may_come;

	deliver(channel, sender, NULL);
	while ((letter = poll_senders(channel, sender, &may_come)) == NULL && may_come && wait)
		wait_for_queues(channel->team);
	deliver(channel, sender, letter);
	if (letter != NULL)
		*message = (FlakeString){letter->data, (uint32) letter->length};
	return letter != NULL;
}

bool
flake_channel_has_ended(const FlakeChannel *channel)
{
	for (int sender = 0; sender < channel->team->processes; sender++)
	{
		if (!channel->inboxes[sender].has_ended)
			return false;
	}
	return true;
}

FlakeString *
flake_all_gather(FlakeStage *stage, FlakeString message, FlakeArena *arena)
{
	FlakeString *messages = flake_arena_array(arena, FlakeString, flake_processes(stage));
	FlakeChannel *channel = stage->team ? flake_channel_create(stage) : NULL;

	if (channel != NULL)
		flake_channel_send(channel, FLAKE_ANY_PROCESS, message);
	for (int process = 0; process < flake_processes(stage); process++)
	{
		FlakeString received = message;

		if (process != flake_own_process(stage))
			flake_channel_receive(channel, process, true, &received);
		messages[process] = flake_string_copy(received, arena);
		if (channel != NULL)
			deliver(channel, process, NULL);
	}
	return messages;
}

void
flake_all_sum(FlakeStage *stage, uint64 *values, int count)
{
	FlakeArena arena = {.context = CurrentMemoryContext};
	FlakeString *messages = flake_all_gather(
		stage, (FlakeString){(const char *) values, sizeof(uint64) * count}, &arena);

	memset(values, 0, sizeof(uint64) * count);
	for (int process = 0; process < flake_processes(stage); process++)
	{
		for (int index = 0; index < count; index++)
			values[index] += ((const uint64 *) messages[process].data)[index];
	}
	flake_arena_free(&arena);
}

void
flake_close_channels(FlakeTeam *team)
{
	for (int stage = 0; stage < list_length(team->stages); stage++)
	{
		ListCell *cell;

		foreach(cell, team->channels[stage])
		{
			for (int sender = 0; sender < team->processes; sender++)
				drop_tape(&((FlakeChannel *) lfirst(cell))->inboxes[sender]);
		}
	}
	flake_account_set(&team->filed, 0);
	MemoryContextDelete(team->context);
}
