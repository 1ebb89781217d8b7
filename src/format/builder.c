/*
 * Staging rows column by column, and assembling a partition.
 *
 * Appending writes only past the rows that are held, and counts the row last, so an error part way
 * leaves nothing to undo.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/memutils.h"

#include "src/base/datum.h"
#include "src/format/checksum.h"
#include "src/format/draft.h"

#define MAX_STAGED_BYTES ((Size) 48 * 1024 * 1024)
#define FIRST_ROW_CAPACITY 4

struct FlakeBuilder
{
	MemoryContext context; /* holds the builder and its columns' arrays */
	uint32 rows;
	uint32 row_capacity;
	Size staged_bytes;
	Size lane_bytes; /* of one row */
	int column_count;
	FlakeStagedColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static inline Size
lane_width(const FlakeStagedColumn *column)
{
	return flake_kind_is_by_value(column->spec.type.kind) ? (Size) column->spec.type.length
														  : sizeof(uint32);
}

static inline uint32 *
offsets_of(const FlakeStagedColumn *column)
{
	return (uint32 *) column->lanes;
}

FlakeBuilder *
flake_builder_create(const FlakeColumnSpec *columns, int column_count)
{
	/* Small blocks make each large array an allocation of its own, which can grow in place. */
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake builder", ALLOCSET_SMALL_SIZES);
	FlakeBuilder *builder = MemoryContextAllocZero(
		context, offsetof(FlakeBuilder, columns) + column_count * sizeof(FlakeStagedColumn));

	builder->context = context;
	builder->column_count = column_count;
	for (int index = 0; index < column_count; index++)
	{
		Assert(index == 0 || columns[index].column_id > columns[index - 1].column_id);
		builder->columns[index].spec = columns[index];
		builder->lane_bytes += lane_width(&builder->columns[index]);
	}
	return builder;
}

void
flake_builder_free(FlakeBuilder *builder)
{
	MemoryContextDelete(builder->context);
}

static void *
resize(FlakeBuilder *builder, void *array, Size size)
{
	return array ? repalloc_huge(array, size) : MemoryContextAllocHuge(builder->context, size);
}

static pg_noinline void
grow_rows(FlakeBuilder *builder)
{
	uint32 capacity = builder->row_capacity;

	capacity += capacity < FLAKE_BATCH_ROWS ? Max(capacity, FIRST_ROW_CAPACITY) : capacity / 2;
	capacity = Min(capacity, FLAKE_PARTITION_ROWS);
	for (int index = 0; index < builder->column_count; index++)
	{
		FlakeStagedColumn *column = &builder->columns[index];

		/* The spare bytes take the last offset, or the unused part of the last Datum. */
		column->lanes =
			resize(builder, column->lanes, capacity * lane_width(column) + sizeof(Datum));
		if (builder->row_capacity == 0)
			offsets_of(column)[0] = 0;
		if (column->nulls != NULL)
			column->nulls = resize(builder, column->nulls, capacity);
	}
	builder->row_capacity = capacity;
}

/* The capacity counts the padding, so it is 0 only while there is no array. */
static pg_noinline void
grow_bytes(FlakeBuilder *builder, FlakeStagedColumn *column, Size needed)
{
	Size capacity = Max(needed, column->byte_capacity + column->byte_capacity / 2);

	column->bytes = resize(builder, column->bytes, capacity);
	column->byte_capacity = capacity;
}

static inline uint32
append_bytes(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row, FlakeString value)
{
	uint32 *offsets = offsets_of(column);
	Size start = offsets[row];

	if (unlikely(start + value.length + FLAKE_PADDING > column->byte_capacity))
		grow_bytes(builder, column, start + value.length + FLAKE_PADDING);
	offsets[row + 1] = (uint32) (start + value.length);
	memcpy(column->bytes + start, value.data, value.length);
	return value.length;
}

static pg_noinline uint32
append_toasted(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row, Datum value)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);
	uint32 length = append_bytes(builder, column, row,
								 (FlakeString){VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain)});

	pfree(plain);
	return length;
}

static void
append_null(FlakeBuilder *builder, FlakeStagedColumn *column, uint32 row)
{
	if (column->nulls == NULL)
		column->nulls = MemoryContextAllocZero(builder->context, builder->row_capacity);
	column->nulls[row] = true;
	if (flake_kind_is_by_value(column->spec.type.kind))
		memset(column->lanes + row * lane_width(column), 0, sizeof(Datum));
	else
		offsets_of(column)[row + 1] = offsets_of(column)[row];
}

void
flake_builder_append(FlakeBuilder *builder, const Datum *values, const bool *nulls)
{
	FlakeStagedColumn *end = builder->columns + builder->column_count;
	uint32 row = builder->rows;
	Size bytes = builder->lane_bytes;

	Assert(!flake_builder_is_full(builder));
	if (unlikely(row == builder->row_capacity))
		grow_rows(builder);
	for (FlakeStagedColumn *column = builder->columns; column < end; column++)
	{
		const FlakeType *type = &column->spec.type;
		Datum value = values[column->spec.source];

		if (nulls[column->spec.source])
		{
			append_null(builder, column, row);
			continue;
		}
		if (column->nulls != NULL)
			column->nulls[row] = false;
		if (flake_kind_is_by_value(type->kind))
			memcpy(column->lanes + (Size) row * type->length, &value, sizeof(Datum));
		else if (type->length == -1 && unlikely(VARATT_IS_COMPRESSED(DatumGetPointer(value)) ||
												VARATT_IS_EXTERNAL(DatumGetPointer(value))))
			bytes += append_toasted(builder, column, row, value);
		else
			bytes += append_bytes(builder, column, row, flake_datum_bytes(type, value));
	}
	builder->staged_bytes += bytes;
	builder->rows++;
}

void
flake_builder_truncate(FlakeBuilder *builder, uint32 rows)
{
	Assert(rows <= builder->rows);
	builder->rows = rows;
	builder->staged_bytes = rows * builder->lane_bytes;
	for (int index = 0; rows > 0 && index < builder->column_count; index++)
	{
		const FlakeStagedColumn *column = &builder->columns[index];

		if (!flake_kind_is_by_value(column->spec.type.kind))
			builder->staged_bytes += offsets_of(column)[rows];
	}
}

uint32
flake_builder_rows(const FlakeBuilder *builder)
{
	return builder->rows;
}

const FlakeStagedColumn *
flake_builder_columns(const FlakeBuilder *builder, int *count)
{
	*count = builder->column_count;
	return builder->columns;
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
	return builder->rows == FLAKE_PARTITION_ROWS || builder->staged_bytes >= MAX_STAGED_BYTES;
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
	FlakeImage image = {.rows = builder->rows, .piece_count = 1 + builder->column_count};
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
	flake_put_varint(&header, builder->column_count);
	flake_put_string(&header, flake_empty_string); /* the partition's sections */
	for (int index = 0; index < builder->column_count; index++)
		image.pieces[1 + index] =
			flake_draft_encode(draft, &builder->columns[index], &header, result);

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
