/*
 * Decoding a slot's rows a block at a time.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/am/slot_group.h"
#include "src/base/datum.h"

FlakeGroupDecoder *
flake_group_decoder_create(const FlakeSlotColumns *columns)
{
	FlakeGroupDecoder *decoder =
		MemoryContextAllocZero(columns->context, sizeof(FlakeGroupDecoder));

	decoder->columns = columns;
	decoder->vectors =
		MemoryContextAlloc(columns->context, columns->descriptor->natts * sizeof(FlakeVector));
	decoder->scratch =
		AllocSetContextCreate(columns->context, "flake slot scratch", ALLOCSET_SMALL_SIZES);
	decoder->arena = flake_arena_create(columns->context);
	return decoder;
}

void
flake_group_decoder_turn(FlakeGroupDecoder *decoder, const FlakePartitionRef *partition,
						 uint64 blocks, int block, const FlakePosition *positions, int count)
{
	if (!flake_is_same_partition(&decoder->partition, partition) || (blocks & ~decoder->blocks))
		decoder->prefetched = false;
	decoder->decoded = 0;
	decoder->count = 0;
	MemoryContextReset(decoder->scratch);
	flake_arena_reset(decoder->arena);
	decoder->positions = NULL;
	if (positions != NULL)
		decoder->positions = memcpy(flake_arena_array(decoder->arena, FlakePosition, count),
									positions, count * sizeof(FlakePosition));
	decoder->partition = *partition;
	decoder->blocks = blocks;
	decoder->block = block;
	decoder->count = count;
}

static void
create_reader(FlakeGroupDecoder *decoder)
{
	MemoryContext caller = MemoryContextSwitchTo(decoder->columns->context);
	FlakeReader *reader = flake_reader_create(decoder->columns->relation);

	flake_reader_use_descriptor(reader, decoder->columns->descriptor);
	decoder->reader = reader;
	MemoryContextSwitchTo(caller);
}

static void
prefetch(FlakeGroupDecoder *decoder, int count)
{
	Bitmapset *attributes = NULL;

	for (int i = 0; i < count; i++)
		if (!flake_slot_column_is_dropped(decoder->columns, i))
			attributes = bms_add_member(attributes, i + 1);
	flake_reader_prefetch(decoder->reader, attributes);
	decoder->prefetched = true;
}

static pg_noinline void
decode_vectors(FlakeGroupDecoder *decoder, int count)
{
	/* The caller's context may be a sort's, which counts its memory and cannot free any. */
	MemoryContext caller = MemoryContextSwitchTo(decoder->scratch);

	if (decoder->reader == NULL)
		create_reader(decoder);
	flake_reader_open(decoder->reader, &decoder->partition, decoder->blocks);
	if (!decoder->prefetched)
		prefetch(decoder, count);
	for (int i = decoder->decoded; i < count; i++)
		if (!flake_slot_column_is_dropped(decoder->columns, i))
			decoder->vectors[i] =
				flake_reader_decode(decoder->reader, (AttrNumber) (i + 1), decoder->block,
									decoder->positions, decoder->count, decoder->arena);
	decoder->decoded = count;
	MemoryContextSwitchTo(caller);
}

void
flake_group_decoder_read(FlakeGroupDecoder *decoder, int index, int count, TupleTableSlot *slot)
{
	const FlakeSlotColumns *columns = decoder->columns;

	if (unlikely(decoder->decoded < count))
		decode_vectors(decoder, count);
	for (int i = slot->tts_nvalid; i < count; i++)
	{
		const FlakeVector *vector = &decoder->vectors[i];
		NullableDatum datum = {.isnull = flake_slot_column_is_dropped(columns, i) ||
										 flake_vector_is_null(vector, index)};

		if (!datum.isnull)
			datum.value = flake_vector_datum(&columns->types[i], vector, index, columns->row_arena);
		flake_slot_set_value(slot, i, datum);
	}
}
