/*
 * deflate, snappy and zstandard. The buffer grows with what a block yields, not with what it
 * claims.
 */
#include "postgres.h"

#ifdef FLAKE_HAVE_SNAPPY
#include <snappy-c.h>
#endif

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/pg_crc.h"

#include "src/load/document/avro_codec.h"
#include "src/load/document/avro_cursor.h"
#include "src/load/text/decompressor.h"

#define STEP_BYTES ((Size) 256 * 1024)

/* A copy of 64 bytes takes three. */
#define MAX_SNAPPY_RATIO 22

struct FlakeAvroCodec
{
	void (*unpack)(FlakeAvroCodec *codec, FlakeString block);
	char *buffer;
	Size length;
	Size capacity;
	Size max_block_bytes;
	uint64 max_ratio;
	uint64 packed_bytes;
	uint64 unpacked_bytes; /* of earlier blocks */

	FlakeDecompressor *decompressor; /* unless it is snappy */
};

void
flake_avro_block_too_large(Size limit)
{
	ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("a block of the Avro file is larger than %zu bytes", limit),
					errhint("If the file is not damaged, raise the option \"max_record_bytes\".")));
}

static void
check_length(const FlakeAvroCodec *codec, Size length)
{
	CHECK_FOR_INTERRUPTS();
	if (length > codec->max_block_bytes)
		flake_avro_block_too_large(codec->max_block_bytes);
	flake_check_ratio("Avro", codec->packed_bytes, codec->unpacked_bytes + length,
					  codec->max_ratio);
}

static char *
make_room(FlakeAvroCodec *codec, Size room)
{
	if (codec->length + room > codec->capacity)
	{
		codec->capacity = codec->length + Max(room, codec->length / 2);
		codec->buffer = repalloc(codec->buffer, codec->capacity + FLAKE_PADDING);
	}
	return codec->buffer + codec->length;
}

static void
unpack_frame(FlakeAvroCodec *codec, ZSTD_inBuffer *input, const char *if_cut_short)
{
	FlakeDecompressed step;

	do
	{
		ZSTD_outBuffer output = {make_room(codec, STEP_BYTES), STEP_BYTES, 0};

		step = flake_decompress(codec->decompressor, input, &output);
		if (step.damage != NULL)
			flake_avro_damaged(step.damage);
		if (step.is_within_frame && input->pos == input->size && output.pos < output.size)
			flake_avro_damaged(if_cut_short);
		codec->length += output.pos;
		check_length(codec, codec->length);
	} while (step.is_within_frame);
}

static void
unpack_zstd(FlakeAvroCodec *codec, FlakeString block)
{
	ZSTD_inBuffer input = {block.data, block.length, 0};

	do
		unpack_frame(codec, &input, "a zstandard block ends too early");
	while (input.pos < input.size);
}

/* Python's writers leave bytes of a checksum after the stream's end. */
static void
unpack_deflate(FlakeAvroCodec *codec, FlakeString block)
{
	unpack_frame(codec, &(ZSTD_inBuffer){block.data, block.length, 0},
				 "a deflate block ends too early");
}

#ifdef FLAKE_HAVE_SNAPPY
static void
unpack_snappy(FlakeAvroCodec *codec, FlakeString block)
{
	Size packed = block.length - sizeof(pg_crc32);
	pg_crc32 checksum;
	size_t length;

	if (block.length < sizeof(pg_crc32) ||
		snappy_uncompressed_length(block.data, packed, &length) != SNAPPY_OK ||
		length > packed * MAX_SNAPPY_RATIO)
		flake_avro_damaged("a snappy block has a wrong length");
	check_length(codec, length);
	if (snappy_uncompress(block.data, packed, make_room(codec, length), &length) != SNAPPY_OK)
		flake_avro_damaged("a snappy block is not valid");
	codec->length = length;

	INIT_TRADITIONAL_CRC32(checksum);
	COMP_TRADITIONAL_CRC32(checksum, codec->buffer, length);
	FIN_TRADITIONAL_CRC32(checksum);
	if (checksum != pg_ntoh32(flake_load32(block.data + packed)))
		flake_avro_damaged("a snappy block has a wrong checksum");
}
#else
#define unpack_snappy NULL
#endif

FlakeAvroCodec *
flake_avro_codec(FlakeString name, FlakeFileOptions options, Size max_block_bytes)
{
	const struct
	{
		const char *name;
		void (*unpack)(FlakeAvroCodec *codec, FlakeString block);
		const char *packages;
	} codecs[] = {{"deflate", flake_can_decompress(FLAKE_PACKED_DEFLATE) ? unpack_deflate : NULL,
				   "zlib1g-dev or zlib-devel"},
				  {"snappy", unpack_snappy, "libsnappy-dev or snappy-devel"},
				  {"zstandard", unpack_zstd}};
	FlakeAvroCodec *codec = palloc0(sizeof(FlakeAvroCodec));
	char *shown = pnstrdup(name.data, Min(name.length, NAMEDATALEN));

	for (size_t index = 0; index < lengthof(codecs); index++)
	{
		if (strcmp(shown, codecs[index].name) != 0)
			continue;
		codec->unpack = codecs[index].unpack;
		if (codec->unpack == NULL)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("this build of flake cannot read the Avro codec \"%s\"", shown),
							errhint("Install %s and build flake again.", codecs[index].packages)));
	}
	shown[strspn(shown, "abcdefghijklmnopqrstuvwxyz0123456789-_")] = '\0';
	if (codec->unpack == NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("the Avro codec \"%s\" is not supported", shown),
						errhint("Write the file with null, deflate, snappy or zstandard.")));
	codec->buffer = palloc(FLAKE_PADDING);
	codec->max_block_bytes = max_block_bytes;
	codec->max_ratio = flake_max_compression_ratio(options);
	if (codec->unpack != unpack_snappy)
		codec->decompressor = flake_decompressor_create(
			codec->unpack == unpack_zstd ? FLAKE_PACKED_ZSTD : FLAKE_PACKED_DEFLATE,
			"an Avro block");
	return codec;
}

FlakeString
flake_avro_unpack(FlakeAvroCodec *codec, FlakeString block)
{
	codec->packed_bytes += block.length;
	codec->unpacked_bytes += codec->length;
	codec->length = 0;
	codec->unpack(codec, block);
	return (FlakeString){codec->buffer, codec->length};
}
