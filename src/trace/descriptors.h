/* Makes and opens a trace file inside a program that may close any descriptor at any moment, and use its
 * number again. Private to src/trace. Functions that fail set errno. */
#pragma once

#include "trace/format.h"

/* A new file, by its mapped header. Fails with EEXIST rather than overwrite. */
struct file_header *header_create(const char *path, enum file_role role);

/* The file that has this header, to write to. EBADF says that the program got in the way. */
int descriptor_open(const char *path, const struct file_header *header);

bool write_at(int file, const void *data, size_t size, uint64_t offset);
void close_keeping_errno(int file);
