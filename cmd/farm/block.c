#include "cmd/farm/block.h"

struct block_facts block_facts(const struct block *k, uint64_t now)
{
    const struct depot *s = k->depot;
    struct block_facts f = {0};

    for (const struct post *p = s->posts; p < s->posts + s->count; p++) {
        const struct host *h = &p->host;
        bool barred = standing_is_aside(h->standing) && !standing_admits(h->standing, now);
        bool usable = h->state != HOST_DOWN && !barred;
        bool has_time = dispatch_has_time(s->yard->dispatch, h, now);
        bool open = usable && has_time && !h->closed;

        f.lanes += h->lanes;
        f.lanes_down += h->state == HOST_DOWN ? h->lanes : 0;
        f.lanes_open += open ? h->lanes : 0;
        f.lanes_free += open && h->state != HOST_RESTING ? h->lanes - MIN(h->count, h->lanes) : 0;
        f.tasks += h->count;
        f.has_time |= has_time && (usable || !h->seasoned);
        f.has_worked |= h->seasoned && !standing_is_aside(h->standing);
    }
    return f;
}

enum block_verdict block_judge(const struct block *k, const struct block_facts *f, uint64_t now)
{
    const struct depot *s = k->depot;
    const struct yard *yard = s->yard;

    if (s->failed || s->left ||
        (s->broken_at != NEVER && now - s->broken_at >= yard->settings.link_timeout))
        return BLOCK_LOST;
    if (f->tasks || !s->introduced)
        return BLOCK_KEEP;
    if (!f->lanes_open)
        return f->has_worked ? BLOCK_SPENT : BLOCK_USELESS;
    return now - k->needed_at >= yard->options->idle_timeout ? BLOCK_IDLE : BLOCK_KEEP;
}
