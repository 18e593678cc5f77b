/* Inflates every block of the trace files that it is given, and does nothing else: the yardstick for `diff`.
 */
#include "trace/format.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROOM = 1 << 20
};

static bool inflate_file(FILE *file)
{
    static unsigned char stored[ROOM], records[ROOM];
    struct block_header header;
    for (uint64_t offset = sizeof(struct file_header);
         fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(&header, sizeof header, 1, file) == 1;
         offset += block_span(header.size)) {
        uLongf size = ROOM;
        if (header.type == BLOCK_DEFLATED &&
            (header.size > ROOM || fread(stored, header.size, 1, file) != 1 ||
             uncompress(records, &size, stored, header.size) != Z_OK))
            return false;
    }
    return true;
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        FILE *file = fopen(words[i], "rb");
        bool good = file && inflate_file(file);
        if (file)
            fclose(file);
        if (!good) {
            fprintf(stderr, "inflate_trace: cannot inflate %s\n", words[i]);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
