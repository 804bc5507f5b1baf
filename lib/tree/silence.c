#include "lib/tree/silence.h"

#include "lib/net/net.h"

void silence_describe(int fd, const struct settings *s, struct report *r)
{
    unsigned seconds = (unsigned)(MAX(s->link_silence, 3 * s->link_heartbeat) + 500) / 1000;
    struct tcp_facts tcp;

    net_facts(fd, &tcp);
    if (tcp.timeouts == 0 && tcp.ms_since_acked < s->link_heartbeat * 2 + seconds * 500UL) {
        report_init(r, CAUSE_AGENT_STALLED, "",
                    "its agent sent nothing for %u s, while the host acknowledged our packets",
                    seconds);
        REPORT_SET(r->likely, "the agent is stopped, or the host is short of memory or CPU");
    } else {
        report_init(r, CAUSE_LINK_LOST, "",
                    "its agent sent nothing for %u s, and the host acknowledged no packets",
                    seconds);
        REPORT_SET(r->likely, "the network is cut, or the host is down");
    }
    net_annotate(fd, r);
}

bool silence_is_a_stop(int fd, const struct settings *s, uint64_t silent_ms)
{
    struct tcp_facts tcp;

    return silent_ms >= MAX(s->link_silence / 2, 2 * s->link_heartbeat) && net_facts(fd, &tcp) &&
           !tcp.timeouts && tcp.ms_since_acked + s->link_heartbeat / 2 < silent_ms;
}
