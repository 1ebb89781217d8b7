/*
 * Messages between the processes that run one stage. Process 0 is the leader.
 *
 * Sending never deadlocks: a process that has to wait files what it is sent meanwhile. If another
 * process is lost, these functions do not return.
 */
#ifndef FLAKE_CHANNEL_H
#define FLAKE_CHANNEL_H

#include "src/scan/operator/stage.h"

typedef struct FlakeChannel FlakeChannel;

#define FLAKE_ANY_PROCESS (-1)

/* 1 and 0 without a team. */
extern int flake_processes(const FlakeStage *stage);
extern int flake_own_process(const FlakeStage *stage);

/* Needs a team. All processes must create a stage's channels in the same order. */
extern FlakeChannel *flake_channel_create(FlakeStage *stage);

/* To another process. It is copied, and not empty. Up to about 100 kB at a time goes fastest. */
extern void flake_channel_send(FlakeChannel *channel, int recipient, FlakeString message);

/* Sends rows as messages for flake_wire_unpack(). The recipient may be FLAKE_ANY_PROCESS: all. */
extern void flake_channel_send_rows(FlakeChannel *channel, int recipient,
									const FlakeVector *columns, int column_count, int count,
									FlakeArena *arena);

/* Tells the others that this process sends no more. Each process must call it. */
extern void flake_channel_finish(FlakeChannel *channel);

/*
 * The next message from "sender", or from any process, in the order in which each sent them. False
 * if those have finished, or if none has come and "wait" is not set. A process that both sends and
 * receives should take what has come after each send, and wait only once it has finished.
 *
 * The message is MAXALIGNed and padded. It lasts until the next call for the same "sender".
 */
extern bool flake_channel_receive(FlakeChannel *channel, int sender, bool wait,
								  FlakeString *message);

/* After a receive from any process has found nothing: is that so for good? */
extern bool flake_channel_has_ended(const FlakeChannel *channel);

/* Each process's message, by its number, in "arena". It may be empty. Works without a team too. */
extern FlakeString *flake_all_gather(FlakeStage *stage, FlakeString message, FlakeArena *arena);

/* Replaces each value by its sum over all processes. Works without a team too. */
extern void flake_all_sum(FlakeStage *stage, uint64 *values, int count);

#endif
