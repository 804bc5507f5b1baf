#include "step/controller/reserved_step.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/util/strv.h"
#include "lib/util/text.h"

/* NUMBER/MARK/MEMORY/SHARES */
#define RESERVED_VARIABLE "QTETHER_RESERVED"

void reserved_step_pack(const struct reserved_step *r, struct buf *out)
{
    buf_printf(out, RESERVED_VARIABLE "=%u/%" PRIu64 "/%" PRIu64 "/%d%c", r->number, r->mark,
               r->memory_each, r->shares_slots, 0);
}

struct reserved_step reserved_step_take(void)
{
    struct reserved_step r = {0};
    struct strv words = {0};
    uint64_t number;

    strv_split(&words, getenv(RESERVED_VARIABLE) ?: "", "/");
    unsetenv(RESERVED_VARIABLE);

    bool sound = words.count == 4 && text_uint(words.v[0], UINT32_MAX, &number) &&
                 text_uint(words.v[1], UINT64_MAX, &r.mark) &&
                 text_uint(words.v[2], UINT64_MAX, &r.memory_each);
    if (sound) {
        r.number = (unsigned)number;
        r.shares_slots = *words.v[3] == '1';
    }
    strv_free(&words);
    return sound ? r : (struct reserved_step){0};
}
