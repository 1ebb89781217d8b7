/*
 * zstd in frames of a fixed size.
 */
#include "postgres.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "miscadmin.h"

#include "src/format/frames.h"

#define LEVEL 1

/* Kept for the life of the process, so that no error can leak them. */
static ZSTD_CCtx *compressor = NULL;
static ZSTD_DCtx *decompressor = NULL;

static void
check_memory(bool allocated)
{
	if (!allocated)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
				errdetail("Failed while allocating the state of zstd."));
}

static Size
compress(FlakeString bytes, char *to)
{
	Size size;

	if (compressor == NULL)
		compressor = ZSTD_createCCtx();
	check_memory(compressor != NULL);
	size = ZSTD_compressCCtx(compressor, to, ZSTD_COMPRESSBOUND(bytes.length), bytes.data,
							 bytes.length, LEVEL);
	check_memory(ZSTD_getErrorCode(size) != ZSTD_error_memory_allocation);
	if (ZSTD_isError(size))
		elog(ERROR, "zstd could not compress: %s", ZSTD_getErrorName(size));
	return size;
}

Size
flake_frame_size(FlakeString bytes, FlakeArena *arena)
{
	return compress(bytes, flake_arena_alloc(arena, ZSTD_COMPRESSBOUND(bytes.length)));
}

void
flake_frames_encode(FlakeString bytes, FlakeOutput *buffer)
{
	for (Size done = 0; done < bytes.length; done += FLAKE_FRAME_BYTES)
	{
		FlakeString frame = {bytes.data + done, Min(bytes.length - done, FLAKE_FRAME_BYTES)};
		Size start = buffer->length;
		Size size = compress(frame, flake_put_space(buffer, ZSTD_COMPRESSBOUND(frame.length)));

		buffer->length = start + size;
		flake_close_string(buffer, start);
		CHECK_FOR_INTERRUPTS();
	}
}

static uint32
next_frame_bytes(const FlakeFrameReader *reader)
{
	return Min(reader->total - reader->done, FLAKE_FRAME_BYTES);
}

void
flake_frames_skip(FlakeFrameReader *reader, uint32 offset)
{
	while (reader->done < reader->total && reader->done + next_frame_bytes(reader) <= offset)
	{
		flake_take_string(reader->cursor);
		reader->done += next_frame_bytes(reader);
	}
}

void
flake_frames_inflate(FlakeFrameReader *reader, uint32 offset, char *to)
{
	if (decompressor == NULL)
		decompressor = ZSTD_createDCtx();
	check_memory(decompressor != NULL);
	while (reader->done < offset)
	{
		FlakeString frame = flake_take_string(reader->cursor);
		uint32 expected = next_frame_bytes(reader);
		Size size = ZSTD_decompressDCtx(decompressor, to, expected, frame.data, frame.length);

		flake_require(reader->cursor, size == expected, "a zstd frame that cannot be read");
		reader->done += expected;
		to += expected;
		CHECK_FOR_INTERRUPTS();
	}
}
