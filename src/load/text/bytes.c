/*
 * Recognizing and undoing a file's compression.
 */
#include "postgres.h"

#include "common/string.h"
#include "miscadmin.h"

#include "src/base/unaligned.h"
#include "src/load/file/encrypted.h"
#include "src/load/text/bytes.h"
#include "src/load/text/decompressor.h"

#define PACKED_BUFFER_BYTES ((Size) 64 * 1024)
#define MAX_STEP_BYTES ((Size) 1024 * 1024)
#define SIGNATURE_BYTES 10

typedef enum Codec
{
	CODEC_AUTO,
	CODEC_NONE,
	CODEC_GZIP,
	CODEC_ZSTD
} Codec;

static const char *const codec_names[] = {"auto", "none", "gzip", "zstd", NULL};

struct FlakeBytes
{
	FlakeFile *file;
	uint64 offset;
	uint64 end;
	Codec codec;

	FlakeDecompressor *decompressor;
	ZSTD_inBuffer packed;
	bool is_within_frame;
	uint64 unpacked;
	uint64 max_ratio;
};

static void
refuse_other_packaging(const char *head)
{
	static const struct
	{
		const char *name;
		int offset;
		const char *signature;
	} others[] = {
		{"a ZIP archive or a spreadsheet's workbook", 0, "PK\x03\x04"},
		{"a spreadsheet's workbook or another office document", 0, "\xd0\xcf\x11\xe0\xa1\xb1"},
		{"a 7z archive", 0, "7z\xbc\xaf\x27\x1c"},
		{"compressed with bzip2", 4, "1AY&SY"},
		{"compressed with xz", 0, "\xfd\x37zXZ"},
		{"compressed with LZ4", 0, "\x04\x22M\x18"},
	};

	for (Size index = 0; index < lengthof(others); index++)
		if (memcmp(head + others[index].offset, others[index].signature,
				   strlen(others[index].signature)) == 0 &&
			(others[index].offset == 0 || memcmp(head, "BZh", 3) == 0))
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("the file is %s", others[index].name),
					 errhint("Unpack it, or save it as CSV. Only gzip and zstd are undone.")));
}

static Codec
recognize_codec(FlakeFile *file)
{
	char head[SIGNATURE_BYTES] = {0};
	uint32 magic;

	/* What is left of a file that was cut within its signature is no text. */
	if (file->size < sizeof(magic) && pg_str_endswith(file->name, ".gz"))
		return CODEC_GZIP;
	if (file->size < sizeof(magic) && pg_str_endswith(file->name, ".zst"))
		return CODEC_ZSTD;

	flake_file_read(file, 0, head, Min(file->size, sizeof(head)));
	magic = flake_load32(head);
	if (memcmp(head, "\x1f\x8b", 2) == 0)
		return CODEC_GZIP;
	if (magic == ZSTD_MAGICNUMBER ||
		(magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
		return CODEC_ZSTD;
	refuse_other_packaging(head);
	flake_refuse_encrypted_file(file, head, sizeof(head));
	return CODEC_NONE;
}

static void
report_damage(const FlakeBytes *bytes, const char *cause)
{
	ereport(ERROR, (errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("%s data is damaged: %s", codec_names[bytes->codec], cause),
					errhint("Copy or write the file again.")));
}

static void
take_step(FlakeBytes *bytes, ZSTD_outBuffer *output)
{
	ZSTD_inBuffer *packed = &bytes->packed;
	FlakeDecompressed step;

	if (bytes->codec == CODEC_GZIP && !bytes->is_within_frame)
	{
		/* Zeros may follow a member, to fill a tape's block. */
		while (packed->pos < packed->size && ((const char *) packed->src)[packed->pos] == 0)
			packed->pos++;
		if (packed->pos == packed->size)
			return;
	}
	step = flake_decompress(bytes->decompressor, packed, output);
	if (step.needs_larger_window)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("zstd data needs a window of more than 128 MB"),
						errhint("Compress the file with --long=27 at most.")));
	if (step.damage != NULL)
		report_damage(bytes, step.damage);
	bytes->is_within_frame = step.is_within_frame;
}

static FlakeDecompressor *
create_decompressor(Codec codec)
{
	FlakePacking packing = codec == CODEC_GZIP ? FLAKE_PACKED_GZIP : FLAKE_PACKED_ZSTD;

	if (!flake_can_decompress(packing))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("this build of flake cannot read gzip"),
			 errhint(
				 "Install zlib1g-dev or zlib-devel and build flake again, or unpack the file.")));
	return flake_decompressor_create(packing, "a file");
}

FlakeBytes *
flake_bytes_open(FlakeFile *file, FlakeFileOptions options)
{
	FlakeBytes *bytes = palloc0(sizeof(FlakeBytes));

	bytes->file = file;
	bytes->end = file->size;
	bytes->max_ratio = flake_max_compression_ratio(options);
	bytes->codec = flake_option_choice(options, "compression", codec_names, CODEC_AUTO);
	if (bytes->codec == CODEC_AUTO)
		bytes->codec = recognize_codec(file);
	if (bytes->codec == CODEC_NONE)
		return bytes;

	bytes->packed.src = palloc(PACKED_BUFFER_BYTES);
	bytes->is_within_frame = true; /* there must be one */
	bytes->decompressor = create_decompressor(bytes->codec);
	return bytes;
}

bool
flake_bytes_are_compressed(const FlakeBytes *bytes)
{
	return bytes->codec != CODEC_NONE;
}

static Size
read_file(FlakeBytes *bytes, void *buffer, Size length)
{
	length = Min(length, bytes->end - bytes->offset);
	if (length > 0)
		flake_file_read(bytes->file, bytes->offset, buffer, length);
	bytes->offset += length;
	return length;
}

static Size
unpack(FlakeBytes *bytes, char *buffer, Size length)
{
	ZSTD_inBuffer *packed = &bytes->packed;
	Size filled = 0;

	while (filled < length)
	{
		ZSTD_outBuffer output = {buffer + filled, Min(length - filled, MAX_STEP_BYTES), 0};

		CHECK_FOR_INTERRUPTS();
		if (packed->pos == packed->size)
		{
			packed->size = read_file(bytes, unconstify(void *, packed->src), PACKED_BUFFER_BYTES);
			packed->pos = 0;
		}
		if (packed->size == 0 && !bytes->is_within_frame)
			break;
		take_step(bytes, &output);
		if (packed->size == 0 && output.pos == 0 && bytes->is_within_frame)
			report_damage(bytes, "the file ends too early");
		filled += output.pos;
		bytes->unpacked += output.pos;
		flake_check_ratio(codec_names[bytes->codec], bytes->offset - (packed->size - packed->pos),
						  bytes->unpacked, bytes->max_ratio);
	}
	return filled;
}

Size
flake_bytes_read(FlakeBytes *bytes, char *buffer, Size length)
{
	return bytes->codec == CODEC_NONE ? read_file(bytes, buffer, length)
									  : unpack(bytes, buffer, length);
}

void
flake_bytes_set_range(FlakeBytes *bytes, uint64 start, uint64 end)
{
	Assert(bytes->codec == CODEC_NONE);
	bytes->end = Min(end, bytes->file->size);
	bytes->offset = Min(start, bytes->end);
}
