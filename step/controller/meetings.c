#include "step/controller/meetings.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "lib/util/hashmap.h"
#include "lib/util/text.h"
#include "step/controller/world.h"

enum {
    MEETINGS_MAX = 4096,
    FETCHES_MAX = 1 << 20,
    ALL_DATA_MAX = 64 << 20
};

/* A helper that serves some of the members. */
struct meeting_party {
    struct call_origin is; /* with one of those; the id is set once it has come */
    bool has_come;
};

struct meeting {
    TAILQ_ENTRY(meeting) link;
    uint64_t signature;
    struct hashmap parties; /* by world and node */
    size_t awaited;
    struct buf data;
    bool overflowed;
};

struct peer_fetch {
    LIST_ENTRY(peer_fetch) link;
    unsigned id;
    struct call_origin from;
    uint64_t world; /* that was asked */
};

struct meetings {
    const struct call_ops *ops;
    TAILQ_HEAD(, meeting) open;
    size_t open_count, bytes;
    uint64_t last_number;

    LIST_HEAD(, peer_fetch) fetches;
    struct hashmap fetch_of_id;
    unsigned last_fetch;
};

static const struct layout *layout_of(const struct meetings *all, uint64_t world)
{
    const struct world *w = all->ops->find(all->ops->arg, world);

    return w ? world_spec(w)->layout : NULL;
}

static unsigned node_of(const struct layout *l, unsigned rank)
{
    return l->hosts[l->ranks[rank].host].node;
}

/* Calls VISIT for each of the members. Returns false if one is not a rank of this step's. */
static bool visit_members(const struct meetings *all, const qt_call *call, struct meeting *m,
                          void (*visit)(struct meeting *m, qt_process member, unsigned node))
{
    for (u_int i = 0; i < call->members.members_len; i++) {
        const qt_process *member = &call->members.members_val[i];
        const struct layout *l = layout_of(all, member->world);
        bool every = member->rank == QT_EVERY_RANK;

        if (!l || (!every && member->rank >= l->size))
            return false;
        for (unsigned rank = every ? 0 : member->rank; rank < (every ? l->size : member->rank + 1);
             rank++)
            visit(m, (qt_process){member->world, rank}, node_of(l, rank));
    }
    return true;
}

/* By a sum, since each side lists the members in its own order. */
static void sign(struct meeting *m, qt_process member, unsigned node)
{
    uint64_t words[] = {member.rank, member.world, node};
    uint64_t hash = text_hash_more(TEXT_HASH_START, (const char *)words, sizeof words);

    m->signature += hash ^ hash >> 29;
}

static void invite(struct meeting *m, qt_process member, unsigned node)
{
    struct hash_key key = {member.world, node};

    if (hashmap_get(&m->parties, key))
        return;

    struct meeting_party *party = xcalloc(1, sizeof *party);
    party->is = (struct call_origin){.process = member, .node = node};
    hashmap_put(&m->parties, key, party);
    m->awaited++;
}

static struct meeting_party *party_of(const struct meeting *m, const struct call_origin *from)
{
    return hashmap_get(&m->parties, (struct hash_key){from->process.world, from->node});
}

static void close_meeting(struct meetings *all, struct meeting *m, qt_call_result result)
{
    qt_reply reply = {.result = result, .number = ++all->last_number};
    struct meeting_party *party;

    if (result == QT_CALL_DONE)
        reply.data = (qt_words){(u_int)m->data.len, m->data.data};
    HASHMAP_FOREACH (party, &m->parties) {
        if (party->has_come)
            all->ops->reply(all->ops->arg, &party->is, reply);
        free(party);
    }
    TAILQ_REMOVE(&all->open, m, link);
    all->open_count--;
    all->bytes -= m->data.len;
    hashmap_free(&m->parties);
    buf_free(&m->data);
    free(m);
}

/* The oldest that still waits for FROM, or a new one; or NULL if there are too many. */
static struct meeting *find_meeting(struct meetings *all, uint64_t signature,
                                    const struct call_origin *from, const qt_call *call)
{
    struct meeting *m;

    TAILQ_FOREACH (m, &all->open, link)
        if (m->signature == signature && party_of(m, from) && !party_of(m, from)->has_come)
            return m;
    if (all->open_count == MEETINGS_MAX)
        return NULL;
    m = xcalloc(1, sizeof *m);
    m->signature = signature;
    visit_members(all, call, m, invite);
    TAILQ_INSERT_TAIL(&all->open, m, link);
    all->open_count++;
    return m;
}

static void add_data(struct meetings *all, struct meeting *m, const struct call_origin *from,
                     const qt_words *data)
{
    size_t len = data->qt_words_len;

    if (m->data.len + len > QT_CALL_DATA_MAX || all->bytes + len > ALL_DATA_MAX) {
        m->overflowed = true;
        all->ops->tell_user(all->ops->arg, from,
                            "a collective of some ranks can pass at most 15 MiB through PMIx");
        return;
    }
    buf_add(&m->data, data->qt_words_val, len);
    all->bytes += len;
}

void meetings_join(struct meetings *all, const struct call_origin *from, const qt_call *call)
{
    struct meeting wanted = {.signature =
                                 text_hash_more(TEXT_HASH_START, call->purpose.qt_words_val,
                                                call->purpose.qt_words_len)};

    if (!visit_members(all, call, &wanted, sign)) {
        call_end(all->ops, from, QT_CALL_NOT_FOUND,
                 "a collective names ranks that have ended, or are not of this step");
        return;
    }

    struct meeting *m = find_meeting(all, wanted.signature, from, call);
    struct meeting_party *party = m ? party_of(m, from) : NULL;
    if (!party) {
        if (m)
            close_meeting(all, m, QT_CALL_FAILED);
        call_end(all->ops, from, QT_CALL_FAILED,
                 m ? "a collective leaves out the ranks that call it"
                   : "at most 4096 collectives can be under way through PMIx");
        return;
    }
    party->is.id = from->id;
    party->has_come = true;
    add_data(all, m, from, &call->data);
    if (!--m->awaited)
        close_meeting(all, m, m->overflowed ? QT_CALL_NO_ROOM : QT_CALL_DONE);
}

void meetings_fetch(struct meetings *all, const struct call_origin *from, const qt_call *call)
{
    const qt_process *peer = call->members.members_val;
    const struct layout *l = call->members.members_len == 1 ? layout_of(all, peer->world) : NULL;

    if (!l || peer->rank >= l->size || all->fetch_of_id.count == FETCHES_MAX) {
        call_end(all->ops, from, QT_CALL_NOT_FOUND, NULL);
        return;
    }

    struct peer_fetch *f = xcalloc(1, sizeof *f);
    *f = (struct peer_fetch){.id = ++all->last_fetch, .from = *from, .world = peer->world};
    LIST_INSERT_HEAD(&all->fetches, f, link);
    hashmap_put(&all->fetch_of_id, HASH_KEY(f->id), f);
    mpi_send(world_mpi(all->ops->find(all->ops->arg, peer->world)), node_of(l, peer->rank),
             (qt_step_content){QT_CALL,
                               {.call = {.id = f->id, .type = QT_CALL_FETCH, .rank = peer->rank}}});
}

static void end_fetch(struct meetings *all, struct peer_fetch *f, const qt_reply *reply)
{
    all->ops->reply(all->ops->arg, &f->from, *reply);
    hashmap_remove(&all->fetch_of_id, HASH_KEY(f->id));
    LIST_REMOVE(f, link);
    free(f);
}

void meetings_fetched(struct meetings *all, const qt_reply *reply)
{
    struct peer_fetch *f = hashmap_get(&all->fetch_of_id, HASH_KEY(reply->id));

    if (f)
        end_fetch(all, f, reply);
}

static bool is_deserted(const struct meetings *all, const struct meeting *m)
{
    const struct meeting_party *party;

    HASHMAP_FOREACH (party, &m->parties) {
        const qt_process *member = &party->is.process;
        const struct world *w = all->ops->find(all->ops->arg, member->world);

        if (!party->has_come && (!w || mpi_rank_has_ended(world_mpi(w), member->rank)))
            return true;
    }
    return false;
}

void meetings_check(struct meetings *all)
{
    for (struct meeting *m = TAILQ_FIRST(&all->open), *next; m; m = next) {
        next = TAILQ_NEXT(m, link);
        if (is_deserted(all, m))
            close_meeting(all, m, QT_CALL_FAILED);
    }
    for (struct peer_fetch *f = LIST_FIRST(&all->fetches), *next; f; f = next) {
        const struct world *w = all->ops->find(all->ops->arg, f->world);

        next = LIST_NEXT(f, link);
        if (!w || world_is_over(w))
            end_fetch(all, f, &(qt_reply){.result = QT_CALL_NOT_FOUND});
    }
}

struct meetings *meetings_create(const struct call_ops *ops)
{
    struct meetings *all = xcalloc(1, sizeof *all);

    all->ops = ops;
    TAILQ_INIT(&all->open);
    return all;
}

void meetings_destroy(struct meetings *all)
{
    for (struct meeting *m = TAILQ_FIRST(&all->open), *next; m; m = next) {
        next = TAILQ_NEXT(m, link);
        close_meeting(all, m, QT_CALL_FAILED);
    }
    meetings_check(all);
    hashmap_free(&all->fetch_of_id);
    free(all);
}
