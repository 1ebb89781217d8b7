/*
 * The rows of a block: which are visible, and what numbers they have.
 */
#include "postgres.h"

#include "src/am/reader.h"

/* For each byte of hidden bits, the places of the others. */
static FlakePosition visible_places[256][8];

static void
fill_visible_places(void)
{
	for (int hidden = 0; hidden < 256; hidden++)
		for (int place = 0, count = 0; place < 8; place++)
			if ((hidden >> place & 1) == 0)
				visible_places[hidden][count++] = (FlakePosition) place;
}

/* Writes eight positions for each byte, and keeps those that are visible. */
static int
list_visible(const uint8 *hidden, int rows, FlakePosition *visible)
{
	typedef FlakePosition Eight __attribute__((vector_size(8 * sizeof(FlakePosition))));
	Eight first = {0};
	Size count = 0;

	if (unlikely(visible_places[0][1] == 0))
		fill_visible_places();
#pragma GCC unroll 4
	for (int byte = 0; byte < (rows + 7) / 8; byte++, first += 8)
	{
		Eight places;

		memcpy(&places, visible_places[hidden[byte]], sizeof(places));
		places += first;
		memcpy(visible + count, &places, sizeof(places));
		count += 8 - pg_number_of_ones[hidden[byte]];
	}
	while (count > 0 && visible[count - 1] >= rows)
		count--;
	return (int) count;
}

static bool
has_visible_row(const FlakePartition *partition, int block)
{
	uint32 end = Min(partition->ref.rows, (uint32) (block + 1) * FLAKE_BATCH_ROWS);

	for (uint32 row = block * FLAKE_BATCH_ROWS; row < end; row += 64)
	{
		uint64 rows = end - row < 64 ? flake_row_bit(end) - 1 : PG_UINT64_MAX;

		if ((rows & ~partition->hidden[row / 64]) != 0)
			return true;
	}
	return false;
}

uint64
flake_visible_blocks(const FlakePartition *partition, uint64 blocks)
{
	blocks &= flake_all_blocks(partition->ref.rows);
	for (uint64 left = partition->hidden != NULL ? blocks : 0; left != 0; left &= left - 1)
		if (!has_visible_row(partition, pg_rightmost_one_pos64(left)))
			blocks &= ~(UINT64CONST(1) << pg_rightmost_one_pos64(left));
	return blocks;
}

int
flake_block_visible_rows(uint32 partition_rows, const uint64 *hidden, int block, FlakeArena *arena,
						 const FlakePosition **positions)
{
	uint32 first_row = (uint32) block * FLAKE_BATCH_ROWS;
	int rows = (int) Min(partition_rows - first_row, FLAKE_BATCH_ROWS);
	FlakePosition *visible;
	uint64 any_hidden = 0;
	int count;

	*positions = NULL;
	if (hidden == NULL)
		return rows;
	hidden += first_row / 64;
	for (int word = 0; word * 64 < rows; word++)
		any_hidden |= hidden[word];
	if (any_hidden == 0)
		return rows;

	visible = flake_arena_array(arena, FlakePosition, TYPEALIGN(8, rows));
	count = list_visible((const uint8 *) hidden, rows, visible);
	if (count < rows)
		*positions = visible;
	return count;
}

/* The last word whose rank is not above a position. */
static const FlakeRowWord *
word_at(const FlakeRowSet *set, uint64 position)
{
	const FlakeRowWord *word = set->words;

	for (int64 count = set->count; count > 1; count -= count / 2)
		if (word[count / 2].rank <= position)
			word += count / 2;
	return word;
}

static void
find_sparse_numbers(const FlakeRowSet *set, uint32 first_row, FlakePick pick, uint64 *numbers)
{
	const FlakeRowWord *last = &set->words[set->count - 1];
	const FlakeRowWord *word = word_at(set, first_row + flake_pick_row(pick, 0));
	uint64 bits = word->bits;
	uint64 rank = word->rank; /* of the lowest of "bits" */

	for (int index = 0; index < pick.count; index++)
	{
		uint64 position = first_row + flake_pick_row(pick, index);

		while (word < last && word[1].rank <= position)
		{
			word++;
			bits = word->bits;
			rank = word->rank;
		}
		for (; rank < position; rank++)
			bits &= bits - 1;
		numbers[index] = word->first + pg_rightmost_one_pos64(bits);
	}
}

void
flake_block_row_numbers(const FlakePartition *partition, int block, const FlakePosition *positions,
						int count, uint64 *numbers)
{
	uint32 first_row = (uint32) block * FLAKE_BATCH_ROWS;
	FlakePick pick = {.count = count, .positions = positions};

	if (partition->numbers != NULL && count > 0)
		find_sparse_numbers(partition->numbers, first_row, pick, numbers);
	else
		for (int index = 0; index < count; index++)
			numbers[index] =
				flake_partition_row_number(partition, first_row + flake_pick_row(pick, index));
}

uint64
flake_partition_bytes(const FlakePartition *partition)
{
	uint64 bytes = partition->ref.location.bytes;

	for (uint32 row = 0; partition->inlined != NULL && row < partition->ref.rows; row++)
		bytes += partition->inlined->entries[row].length;
	return bytes;
}
