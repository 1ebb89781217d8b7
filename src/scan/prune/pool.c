/*
 * Pooling bits. Each piece has an owner, which collects it and then hands it out, so a process
 * sends and receives at most twice the filter's size however many there are.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/parallel/channel.h"
#include "src/scan/prune/pool.h"

#define PIECE_ELEMENTS 4096

typedef struct Piece
{
	Size first;
	uint64 bits[PIECE_ELEMENTS];
} Piece;

static void
receive_pieces(FlakeChannel *channel, bool wait, uint64 *bits)
{
	FlakeString message;

	while (flake_channel_receive(channel, FLAKE_ANY_PROCESS, wait, &message))
	{
		const Piece *piece = (const Piece *) message.data;
		uint64 *restrict own = bits + piece->first;
		Size count = (message.length - offsetof(Piece, bits)) / sizeof(uint64);

		for (Size index = 0; index < count; index++)
			own[index] |= piece->bits[index];
	}
}

/* Without the zeros at its end. Has no length if there is nothing else. */
static FlakeString
cut_piece(Piece *piece, const uint64 *bits, Size first, Size length)
{
	Size count = Min(length - first, PIECE_ELEMENTS);

	while (count > 0 && bits[first + count - 1] == 0)
		count--;
	piece->first = first;
	memcpy(piece->bits, bits + first, sizeof(uint64) * count);
	return (FlakeString){(const char *) piece,
						 count > 0 ? offsetof(Piece, bits) + sizeof(uint64) * count : 0};
}

/* Sends either the others' pieces to their owners, or this process's own to all. */
static void
run_round(FlakeStage *stage, uint64 *bits, Size length, bool hands_out)
{
	FlakeChannel *channel = flake_channel_create(stage);
	Piece *piece = palloc(sizeof(Piece));
	int processes = flake_processes(stage);
	int self = flake_own_process(stage);

	for (Size first = 0; first < length; first += PIECE_ELEMENTS)
	{
		int owner = (int) (first / PIECE_ELEMENTS % processes);
		FlakeString message;

		CHECK_FOR_INTERRUPTS();
		if ((owner == self) != hands_out)
			continue;
		message = cut_piece(piece, bits, first, length);
		for (int process = 0; message.length > 0 && process < processes; process++)
		{
			if (hands_out ? process != self : process == owner)
				flake_channel_send(channel, process, message);
		}
		receive_pieces(channel, false, bits);
	}
	flake_channel_finish(channel);
	receive_pieces(channel, true, bits);
	pfree(piece);
}

void
flake_pool_bits(FlakeStage *stage, uint64 *bits, Size length)
{
	run_round(stage, bits, length, false);
	run_round(stage, bits, length, true);
}
