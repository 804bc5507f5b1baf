/* The text of the first hop: an agent's announcements, and lists of addresses. */
#include <string.h>

#include "lib/net/net.h"
#include "node/common/announce.h"
#include "tests/fuzz/fuzz.h"

static void try_announcement(const char *line)
{
    struct announcement a;
    enum announcement_kind kind = announcement_parse(line, &a);
    struct buf shown = {0};

    if (kind == ANNOUNCED_KEY) {
        FUZZ_REQUIRE(strspn(a.key.hex, "0123456789abcdef") == 64 && strstr(line, a.key.hex));
    } else if (kind != ANNOUNCED_NOTHING) {
        FUZZ_REQUIRE(a.report.cause < CAUSE_COUNT);
        report_format_line(&a.report, &shown);
        FUZZ_REQUIRE(strcspn(buf_str(&shown), "\n\r\033") == shown.len - 1);
    }
    buf_free(&shown);
}

static void try_endpoints(const char *text)
{
    struct endpoints list;
    struct endpoints again;
    struct buf formatted = {0};

    if (!net_endpoints_parse(&list, text))
        return;
    FUZZ_REQUIRE(list.count > 0 && list.count <= NET_ENDPOINTS_MAX);
    net_endpoints_format(&list, &formatted);
    FUZZ_REQUIRE(strspn(buf_str(&formatted), "0123456789abcdef.:,") == formatted.len);
    FUZZ_REQUIRE(formatted.len <= 1023); /* a qt_text */
    FUZZ_REQUIRE(net_endpoints_parse(&again, formatted.data) && again.count == list.count);
    for (unsigned i = 0; i < list.count; i++)
        FUZZ_REQUIRE(net_same_address(&list.at[i], &again.at[i]) &&
                     net_port(&list.at[i]) == net_port(&again.at[i]));
    buf_free(&formatted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);

    try_announcement(text);
    try_endpoints(text);
    free(text);
    return 0;
}
