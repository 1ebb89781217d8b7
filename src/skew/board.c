/*
 * The idle board.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/latch.h"

#include "src/skew/board.h"

typedef struct FlakeMember
{
	Latch *latch; /* set before it first is idle */
	pg_atomic_uint32 has_finished;
} FlakeMember;

/* Open slices, less the processes whose input has ended. How many start is not known at first. */
typedef struct FlakeTally
{
	pg_atomic_uint32 balance;
} FlakeTally;

/* One process at one edge. The totals keep neighbours out of each other's cache lines. */
typedef struct FlakeSeat
{
	pg_atomic_uint64 idle_since; /* 0 while it has rows of its own */
	pg_atomic_uint64 rows;
	FlakeEdgeTotals totals;
} FlakeSeat;

/* Offsets, after the shape. */
typedef struct Layout
{
	Size members;
	Size tallies;
	Size seats;
	Size logs;
	Size pool;
} Layout;

static Layout
lay_out(FlakeBoardShape shape)
{
	Layout layout = {.members = MAXALIGN(sizeof(shape))};

	layout.tallies = layout.members + MAXALIGN(sizeof(FlakeMember) * shape.planned);
	layout.seats = layout.tallies + MAXALIGN(sizeof(FlakeTally) * shape.edges);
	layout.logs = layout.seats + sizeof(FlakeSeat) * shape.planned * shape.edges;
	layout.pool = layout.logs + sizeof(FlakeSkewLog) * shape.planned;
	return layout;
}

static FlakeBoard
locate(char *space)
{
	Layout layout = lay_out(*(FlakeBoardShape *) space);

	return (FlakeBoard){.logs = (FlakeSkewLog *) (space + layout.logs),
						.pool = (FlakePool *) (space + layout.pool),
						.members = (FlakeMember *) (space + layout.members),
						.tallies = (FlakeTally *) (space + layout.tallies),
						.seats = (FlakeSeat *) (space + layout.seats)};
}

Size
flake_board_size(FlakeBoardShape shape)
{
	return lay_out(shape).pool + flake_pool_size(shape.pool_bytes);
}

void
flake_board_initialize(void *space, FlakeBoardShape shape)
{
	FlakeBoard board;

	memset(space, 0, lay_out(shape).pool);
	*(FlakeBoardShape *) space = shape;
	board = locate(space);
	for (int process = 0; process < shape.planned; process++)
		pg_atomic_init_u32(&board.members[process].has_finished, 0);
	for (int edge = 0; edge < shape.edges; edge++)
		pg_atomic_init_u32(&board.tallies[edge].balance, 0);
	for (int seat = 0; seat < shape.planned * shape.edges; seat++)
	{
		pg_atomic_init_u64(&board.seats[seat].idle_since, 0);
		pg_atomic_init_u64(&board.seats[seat].rows, 0);
	}
	flake_pool_initialize(board.pool, shape.pool_bytes, shape.planned);
}

FlakeBoard
flake_board_join(void *space, int self, int processes)
{
	FlakeBoard board = locate(space);

	board.self = self;
	board.processes = processes;
	board.members[self].latch = MyLatch;
	flake_skew_log_start(&board.logs[self]);
	return board;
}

void
flake_board_finish(const FlakeBoard *board)
{
	pg_atomic_exchange_u32(&board->members[board->self].has_finished, 1);
}

bool
flake_board_has_finished(const FlakeBoard *board, int process)
{
	pg_read_barrier();
	return pg_atomic_read_u32(&board->members[process].has_finished) != 0;
}

static FlakeSeat *
seat_of(const FlakeBoard *board, int edge, int process)
{
	return &board->seats[edge * board->processes + process];
}

/* The exchange is a barrier: either a giver sees that it is idle, or it sees the giver's slice. */
void
flake_board_set_idle(const FlakeBoard *board, int edge, bool is_idle)
{
	pg_atomic_uint64 *since = &seat_of(board, edge, board->self)->idle_since;

	if (is_idle != (pg_atomic_read_u64(since) != 0))
		pg_atomic_exchange_u64(since, is_idle ? flake_now() : 0);
}

void
flake_board_count_rows(const FlakeBoard *board, int edge, int rows)
{
	pg_atomic_uint64 *count = &seat_of(board, edge, board->self)->rows;

	pg_atomic_write_u64(count, pg_atomic_read_u64(count) + rows);
}

FlakeSkewView
flake_board_view(const FlakeBoard *board, int edge, uint64 now)
{
	FlakeSkewView view = {.other_processes = board->processes - 1,
						  .own_rows = pg_atomic_read_u64(&seat_of(board, edge, board->self)->rows)};

	for (int process = 0; process < board->processes; process++)
	{
		FlakeSeat *seat = seat_of(board, edge, process);
		uint64 since = pg_atomic_read_u64(&seat->idle_since);

		if (process == board->self)
			continue;
		view.other_rows += pg_atomic_read_u64(&seat->rows);
		if (since != 0 && since < now)
			view.longest_idle = Max(view.longest_idle, now - since);
	}
	return view;
}

void
flake_board_wake(const FlakeBoard *board, int edge)
{
	pg_memory_barrier();
	for (int process = 0; process < board->processes; process++)
	{
		if (process == board->self ||
			pg_atomic_read_u64(&seat_of(board, edge, process)->idle_since) == 0)
			continue;
		pg_read_barrier();
		SetLatch(board->members[process].latch);
	}
}

void
flake_board_open_work(const FlakeBoard *board, int edge)
{
	pg_atomic_fetch_add_u32(&board->tallies[edge].balance, 1);
}

void
flake_board_close_work(const FlakeBoard *board, int edge)
{
	if ((int32) pg_atomic_sub_fetch_u32(&board->tallies[edge].balance, 1) == -board->processes)
		flake_board_wake(board, edge);
}

bool
flake_board_is_over(const FlakeBoard *board, int edge)
{
	return (int32) pg_atomic_read_u32(&board->tallies[edge].balance) == -board->processes;
}

FlakeEdgeTotals *
flake_board_own_totals(const FlakeBoard *board, int edge)
{
	return &seat_of(board, edge, board->self)->totals;
}

void
flake_board_add_totals(const FlakeBoard *board, int edge, FlakeEdgeTotals *totals)
{
	for (int process = 0; process < board->processes; process++)
	{
		const FlakeEdgeTotals *own = &seat_of(board, edge, process)->totals;

		for (int from = 0; from < FLAKE_EDGE_STATES; from++)
			for (int to = 0; to < FLAKE_EDGE_STATES; to++)
				totals->transitions[from][to] += own->transitions[from][to];
		totals->rows_moved += own->rows_moved;
		totals->slices_moved += own->slices_moved;
		totals->giving_time += own->giving_time;
	}
}
