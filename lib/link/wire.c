#include "lib/link/wire.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    HEADER = 4
};

/* Through void (*)(void), the one function type that converts without a warning. */
#define CODEC(function) ((xdrproc_t)(void (*)(void))(function))

static bool put(struct buf *out, xdrproc_t codec, const void *record, size_t max)
{
    size_t len = xdr_sizeof(codec, (void *)record);
    uint32_t header = htonl((uint32_t)len);
    XDR xdr;

    if (!len || len > max)
        return false;

    char *at = buf_reserve(out, HEADER + len);
    memcpy(at, &header, HEADER);
    xdrmem_create(&xdr, at + HEADER, (u_int)len, XDR_ENCODE);
    if (!codec(&xdr, record))
        return false;
    out->len += HEADER + len;
    return true;
}

static enum wire_result take(struct buf *in, xdrproc_t codec, void *record, size_t size, size_t max)
{
    uint32_t len;
    XDR xdr;

    if (in->len < HEADER)
        return WIRE_MORE;
    memcpy(&len, in->data, HEADER);
    len = ntohl(len);
    if (len > max)
        return WIRE_BAD;
    if (in->len - HEADER < len)
        return WIRE_MORE;
    memset(record, 0, size);
    xdrmem_create(&xdr, in->data + HEADER, len, XDR_DECODE);
    if (!codec(&xdr, record) || xdr_getpos(&xdr) != len) {
        xdr_free(codec, record);
        return WIRE_BAD;
    }
    buf_drop(in, HEADER + len);
    return WIRE_OK;
}

bool wire_put_frame(struct buf *out, const qt_frame *frame)
{
    return put(out, CODEC(xdr_qt_frame), frame, QT_FRAME_MAX);
}

bool wire_put_msg(struct buf *out, const qt_msg *msg)
{
    return put(out, CODEC(xdr_qt_msg), msg, QT_MSG_MAX);
}

enum wire_result wire_take_frame(struct buf *in, qt_frame *frame)
{
    return take(in, CODEC(xdr_qt_frame), frame, sizeof *frame, QT_FRAME_MAX);
}

enum wire_result wire_take_msg(struct buf *in, qt_msg *msg)
{
    return take(in, CODEC(xdr_qt_msg), msg, sizeof *msg, QT_MSG_MAX);
}

void wire_free_frame(qt_frame *frame)
{
    xdr_free(CODEC(xdr_qt_frame), frame);
}

void wire_free_msg(qt_msg *msg)
{
    xdr_free(CODEC(xdr_qt_msg), msg);
}

bool wire_put_parcel(struct buf *out, const qt_parcel *parcel)
{
    return put(out, CODEC(xdr_qt_parcel), parcel, QT_MSG_MAX);
}

enum wire_result wire_take_parcel(struct buf *in, qt_parcel *parcel)
{
    return take(in, CODEC(xdr_qt_parcel), parcel, sizeof *parcel, QT_MSG_MAX);
}

void wire_free_parcel(qt_parcel *parcel)
{
    xdr_free(CODEC(xdr_qt_parcel), parcel);
}

qt_report wire_from_report(const struct report *r)
{
    return (qt_report){
        .cause = r->cause,
        .task = r->task,
        .host = (char *)r->host,
        .observed = (char *)r->observed,
        .step = (char *)r->step,
        .from = (char *)r->from,
        .from_address = (char *)r->from_address,
        .likely = (char *)r->likely,
        .check = (char *)r->check,
        .attempts = r->attempts,
        .elapsed_ms = r->elapsed_ms,
        .rtt_us = r->rtt_us,
        .retransmits = r->retransmits,
    };
}

void wire_to_report(const qt_report *wire, struct report *r)
{
    report_init(r, wire->cause < CAUSE_COUNT ? wire->cause : CAUSE_UNKNOWN, wire->host, "%s",
                wire->observed);
    r->task = MIN(wire->task, TASK_UNKNOWN);
    REPORT_SET(r->step, "%s", wire->step);
    REPORT_SET(r->from, "%s", wire->from);
    REPORT_SET(r->from_address, "%s", wire->from_address);
    REPORT_SET(r->likely, "%s", wire->likely);
    REPORT_SET(r->check, "%s", wire->check);
    r->attempts = wire->attempts;
    r->elapsed_ms = wire->elapsed_ms;
    r->rtt_us = wire->rtt_us;
    r->retransmits = wire->retransmits;
}
