/*
 * Assembling a partition from a builder's rows.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/format/checksum.h"
#include "src/format/draft.h"

uint32
flake_builder_rows(const FlakeBuilder *builder)
{
	return builder->rows;
}

Size
flake_builder_staged_bytes(const FlakeBuilder *builder)
{
	return builder->staged_bytes;
}

Size
flake_builder_memory(const FlakeBuilder *builder)
{
	return builder->context->mem_allocated;
}

bool
flake_builder_is_full(const FlakeBuilder *builder)
{
	return builder->rows == FLAKE_PARTITION_ROWS || builder->staged_bytes >= FLAKE_MAX_STAGED_BYTES;
}

/* Fills in the prefix, and copies the header with its padding into the current memory context. */
static FlakeString
seal_header(const FlakeOutput *header, const FlakeIdentity *identity)
{
	char *bytes = memcpy(palloc0(header->length + FLAKE_PADDING), header->data, header->length);
	FlakePrefix *prefix = (FlakePrefix *) bytes;

	*prefix = (FlakePrefix){.magic = FLAKE_MAGIC,
							.header_bytes = (uint32) header->length,
							.version = FLAKE_FORMAT_VERSION};
	prefix->checksum =
		flake_checksum(identity, 0, FLAKE_PART_HEADER, bytes + FLAKE_PREFIX_UNCHECKED,
					   header->length - FLAKE_PREFIX_UNCHECKED);
	return (FlakeString){bytes, prefix->header_bytes};
}

FlakeImage
flake_builder_encode(FlakeBuilder *builder, const FlakeIdentity *identity)
{
	const FlakeStagedColumn *lineage = flake_staged_lineage(builder);
	int chunk_count = builder->column_count + (lineage != NULL);
	FlakeImage image = {.rows = builder->rows, .piece_count = 1 + chunk_count};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake encoder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext result = MemoryContextSwitchTo(scratch);
	FlakeDraft *draft = flake_draft_create(identity, builder->rows);
	FlakeOutput header;

	Assert(builder->rows > 0);
	image.pieces = MemoryContextAlloc(result, (image.piece_count + 1) * sizeof(FlakeString));
	flake_output_init(&header);
	flake_put_space(&header, sizeof(FlakePrefix));
	flake_put_varint(&header, builder->rows);
	flake_put_varint(&header, chunk_count);
	flake_put_string(&header, flake_empty_string); /* the partition's sections */
	for (int index = 0; index < builder->column_count; index++)
		image.pieces[1 + index] =
			flake_draft_encode(draft, &builder->columns[index], &header, result);
	if (lineage != NULL)
		image.pieces[chunk_count] = flake_draft_encode(draft, lineage, &header, result);

	MemoryContextSwitchTo(result);
	image.pieces[0] = seal_header(&header, identity);
	if (draft->blooms.length > 0)
		image.pieces[image.piece_count++] = (FlakeString){
			memcpy(palloc(draft->blooms.length), draft->blooms.data, draft->blooms.length),
			(uint32) draft->blooms.length};
	MemoryContextDelete(scratch);
	for (int piece = 0; piece < image.piece_count; piece++)
		image.bytes += image.pieces[piece].length;
	return image;
}
