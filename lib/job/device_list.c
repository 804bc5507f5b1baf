#include "lib/job/device_list.h"

#include <ctype.h>
#include <string.h>

#include "lib/job/job.h"
#include "lib/util/strv.h"
#include "lib/util/text.h"

const char *const device_list_variables[] = {
    DEVICE_LIST_VARIABLE,
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "NVIDIA_VISIBLE_DEVICES",
    NULL,
};

bool device_list_is_variable(const char *entry)
{
    return job_variable_is_listed(entry, device_list_variables) ||
           text_starts_with(entry, DEVICE_LIST_OF_RANK "=");
}

unsigned device_list_count(const char *list)
{
    unsigned count = *list != '\0';

    while ((list = strchr(list, ',')) && list++)
        count++;
    return count;
}

/* NULL for a word that names no device. One with a dash is a UUID. */
static const char *id_in(const char *word)
{
    const char *number = word + strcspn(word, "0123456789");

    if (!isalnum((unsigned char)*word) && *word != '/')
        return NULL;
    return strchr(word, '-') ? word : *number ? number : NULL;
}

void device_list_read(const char *text, struct buf *list)
{
    struct strv words = {0};
    struct strv ids = {0};

    strv_split(&words, text, ", \t\n\\");
    for (size_t i = 0; i < words.count && id_in(words.v[i]); i++) {
        const char *id = id_in(words.v[i]);

        if (strv_has(&ids, id))
            continue;
        buf_printf(list, "%s%s", ids.count ? "," : "", id);
        strv_add(&ids, id);
    }
    strv_free(&ids);
    strv_free(&words);
}

/* HIP and OpenCL number what ROCR_VISIBLE_DEVICES has left, and HIP would otherwise apply CUDA's
 * variable to that. */
void device_list_pack_variables(const char *list, struct buf *out)
{
    static const char *const by_id[] = {DEVICE_LIST_VARIABLE, "ROCR_VISIBLE_DEVICES",
                                        "ZE_AFFINITY_MASK", DEVICE_LIST_OF_RANK};
    static const char *const by_place[] = {"HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};

    for (size_t i = 0; i < COUNT_OF(by_id); i++)
        buf_printf(out, "%s=%s%c", by_id[i], list, 0);
    for (size_t i = 0; i < COUNT_OF(by_place); i++) {
        buf_printf(out, "%s=", by_place[i]);
        for (unsigned place = 0; place < device_list_count(list); place++)
            buf_printf(out, "%s%u", place ? "," : "", place);
        buf_add(out, "", 1);
    }
}
