#include "farm/controller/taskfile.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

/* Returns the last result of taskfile_next(). */
static int read_in_pieces(struct taskfile *f, const uint8_t *data, size_t size, size_t piece)
{
    const char *command;
    struct error err;
    int got = 0;

    for (size_t at = 0; got == 0 && !f->at_end; at += piece) {
        f->at_end = at >= size;
        if (!f->at_end)
            buf_add(&f->raw, data + at, MIN(piece, size - at));
        while ((got = taskfile_next(f, &command, &err)) > 0)
            FUZZ_REQUIRE(*command && *command != '#' && !strchr(command, '\n'));
    }
    FUZZ_REQUIRE(got == 0 || (*err.text >= '1' && *err.text <= '9'));
    buf_free(&f->raw);
    return got;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct taskfile whole = {0};
    struct taskfile pieces = {0};

    FUZZ_REQUIRE(read_in_pieces(&whole, data, size, size + 1) ==
                 read_in_pieces(&pieces, data, size, size % 7 + 1));
    FUZZ_REQUIRE(whole.count == pieces.count && whole.digest == pieces.digest &&
                 whole.line == pieces.line);
    return 0;
}
