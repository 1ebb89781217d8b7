/*
 * zlib behind zstd's interface.
 */
#include "postgres.h"

#include <zstd_errors.h>
#ifdef FLAKE_HAVE_ZLIB
#include <zlib.h>
#endif

#include "src/load/text/decompressor.h"

#define DEFAULT_MAX_RATIO 1000

/* So much is harmless, however small the file is. */
#define BYTES_AT_ANY_RATIO ((uint64) 64 * 1024 * 1024)

/* Added to the window's bits, it asks zlib for gzip's header. */
#define GZIP_HEADER 16

struct FlakeDecompressor
{
	FlakePacking packing;
	const char *subject;
	MemoryContextCallback cleanup;
	ZSTD_DStream *zstd;
#ifdef FLAKE_HAVE_ZLIB
	z_stream zlib;
#endif
};

static void
require_memory(const FlakeDecompressor *self, bool has_memory)
{
	if (!has_memory)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
						errdetail("Failed while decompressing %s.", self->subject)));
}

static void
release_libraries(void *argument)
{
	FlakeDecompressor *self = argument;

	ZSTD_freeDStream(self->zstd);
#ifdef FLAKE_HAVE_ZLIB
	inflateEnd(&self->zlib);
#endif
}

bool
flake_can_decompress(FlakePacking packing)
{
#ifdef FLAKE_HAVE_ZLIB
	return true;
#else
	return packing == FLAKE_PACKED_ZSTD;
#endif
}

FlakeDecompressor *
flake_decompressor_create(FlakePacking packing, const char *subject)
{
	FlakeDecompressor *self = palloc(sizeof(FlakeDecompressor));

	Assert(flake_can_decompress(packing));
	*self = (FlakeDecompressor){packing, subject, {.func = release_libraries, .arg = self}};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &self->cleanup);
#ifdef FLAKE_HAVE_ZLIB
	if (packing != FLAKE_PACKED_ZSTD)
	{
		int window = packing == FLAKE_PACKED_GZIP ? MAX_WBITS + GZIP_HEADER : -MAX_WBITS;

		require_memory(self, inflateInit2(&self->zlib, window) == Z_OK);
		return self;
	}
#endif
	self->zstd = ZSTD_createDStream();
	require_memory(self, self->zstd != NULL);
	return self;
}

static FlakeDecompressed
step_zstd(FlakeDecompressor *self, ZSTD_inBuffer *input, ZSTD_outBuffer *output)
{
	Size status = ZSTD_decompressStream(self->zstd, output, input);
	ZSTD_ErrorCode code = ZSTD_getErrorCode(status);

	require_memory(self, code != ZSTD_error_memory_allocation);
	return (FlakeDecompressed){status != 0, ZSTD_isError(status) ? ZSTD_getErrorName(status) : NULL,
							   code == ZSTD_error_frameParameter_windowTooLarge};
}

#ifdef FLAKE_HAVE_ZLIB
static FlakeDecompressed
step_zlib(FlakeDecompressor *self, ZSTD_inBuffer *input, ZSTD_outBuffer *output)
{
	z_stream *stream = &self->zlib;
	int status;

	stream->next_in = (Bytef *) input->src + input->pos;
	stream->avail_in = input->size - input->pos;
	stream->next_out = (Bytef *) output->dst + output->pos;
	stream->avail_out = output->size - output->pos;
	status = inflate(stream, Z_NO_FLUSH);
	require_memory(self, status != Z_MEM_ERROR);
	input->pos = input->size - stream->avail_in;
	output->pos = output->size - stream->avail_out;
	if (status == Z_STREAM_END)
		inflateReset(stream);
	else if (status != Z_OK && status != Z_BUF_ERROR)
		return (FlakeDecompressed){true, stream->msg != NULL ? stream->msg : zError(status)};
	return (FlakeDecompressed){status != Z_STREAM_END};
}
#endif

FlakeDecompressed
flake_decompress(FlakeDecompressor *self, ZSTD_inBuffer *input, ZSTD_outBuffer *output)
{
#ifdef FLAKE_HAVE_ZLIB
	if (self->packing != FLAKE_PACKED_ZSTD)
		return step_zlib(self, input, output);
#endif
	return step_zstd(self, input, output);
}

uint64
flake_max_compression_ratio(FlakeFileOptions options)
{
	return flake_option_int(options, "max_compression_ratio", DEFAULT_MAX_RATIO, 1, PG_INT32_MAX);
}

/* The ratio is that of what was read so far, so a large file is refused as soon as a small one. */
void
flake_check_ratio(const char *codec, uint64 packed, uint64 unpacked, uint64 max_ratio)
{
	if (unpacked > BYTES_AT_ANY_RATIO && unpacked / max_ratio > packed)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s data expands to more than %llu times its size", codec,
						(unsigned long long) max_ratio),
				 errhint("If that is expected, raise the option \"max_compression_ratio\".")));
}
