#include "lib/wire/wire.h"

#include <arpa/inet.h>
#include <assert.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "lib/wire/record.h"
#include "plugin/scheduler.h"

enum {
    HEADER = 4
};

bool_t xdr_qt_data(XDR *xdr, qt_data *data)
{
    if (xdr->x_op == XDR_FREE)
        return true;
    if (xdr->x_op == XDR_ENCODE)
        return xdr_bytes(xdr, &data->qt_data_val, &data->qt_data_len, QT_DATA_MAX);
    return record_borrow(xdr, &data->qt_data_val, &data->qt_data_len, QT_DATA_MAX);
}

static void store_length(char *at, size_t len)
{
    memcpy(at, &(uint32_t){htonl((uint32_t)len)}, HEADER);
}

bool wire_put(struct buf *out, xdrproc_t codec, const void *record, size_t max)
{
    size_t len = xdr_sizeof(codec, (void *)record);
    XDR xdr;

    if (!len || len > max)
        return false;

    char *at = buf_reserve(out, HEADER + len);
    store_length(at, len);
    xdrmem_create(&xdr, at + HEADER, (u_int)len, XDR_ENCODE);
    if (!codec(&xdr, record))
        return false;
    out->len += HEADER + len;
    return true;
}

static size_t length_of_first(const struct buf *in)
{
    uint32_t len;

    memcpy(&len, in->data, HEADER);
    return ntohl(len);
}

/* Decodes the first record of IN through R. Its bytes stay in IN's memory. */
static enum wire_result take(struct buf *in, struct record_reader *r, xdrproc_t codec, void *record,
                             size_t size, size_t max)
{
    if (in->len < HEADER)
        return WIRE_MORE;

    size_t len = length_of_first(in);
    if (len > max)
        return WIRE_BAD;
    if (in->len - HEADER < len)
        return WIRE_MORE;
    memset(record, 0, size);
    record_reader_init(r, in->data + HEADER, len);
    if (!codec(&r->xdr, record)) {
        xdr_free(codec, record);
        return WIRE_BAD;
    }
    buf_drop(in, HEADER + len);
    return WIRE_OK;
}

enum wire_result wire_take(struct buf *in, xdrproc_t codec, void *record, size_t size, size_t max)
{
    struct record_reader r;
    enum wire_result result = take(in, &r, codec, record, size, max);

    if (result != WIRE_OK || xdr_getpos(&r.xdr) == r.len)
        return result;
    xdr_free(codec, record);
    return WIRE_BAD;
}

/* TYPE and UNKNOWN are MESSAGE's type and the arm of that name. */
static enum wire_result take_message(struct buf *in, xdrproc_t codec, void *message, size_t size,
                                     u_int *type, u_int *unknown)
{
    struct record_reader r;
    enum wire_result result;

    while ((result = take(in, &r, codec, message, size, QT_MSG_MAX)) == WIRE_OK && r.unknown_arm) {
        if (*type >= QT_NEW_REQUESTS) {
            *unknown = *type;
            *type = QT_UNKNOWN_MSG; /* which has this number in each kind of message */
            break;
        }
    }
    return result;
}

bool wire_put_frame(struct buf *out, const qt_frame *frame)
{
    return wire_put(out, WIRE_CODEC(xdr_qt_frame), frame, QT_FRAME_MAX);
}

bool wire_put_msg(struct buf *out, const qt_msg *msg)
{
    return wire_put(out, WIRE_CODEC(xdr_qt_msg_fields), msg, QT_MSG_MAX);
}

/* RECORD ends in an empty qt_data. It is encoded so, and then its two lengths are raised. */
static void put_head(struct buf *out, xdrproc_t codec, const void *record, size_t data_len)
{
    size_t start = out->len;

    assert(data_len <= QT_DATA_MAX);
    wire_put(out, codec, record, QT_FRAME_MAX);
    store_length(out->data + start, out->len - start - HEADER + RNDUP(data_len));
    store_length(out->data + out->len - HEADER, data_len);
}

void wire_put_segment_head(struct buf *out, const qt_segment *segment)
{
    qt_frame head = {QT_SEGMENT, {.segment = *segment}};

    FRAME(&head).segment.data.qt_data_len = 0;
    put_head(out, WIRE_CODEC(xdr_qt_frame), &head, segment->data.qt_data_len);
}

void wire_put_output_head(struct buf *out, const qt_msg *output)
{
    qt_msg head = *output;

    BODY(&head).output.data.qt_data_len = 0;
    put_head(out, WIRE_CODEC(xdr_qt_msg_fields), &head, BODY(output).output.data.qt_data_len);
}

void wire_put_padding(struct buf *out, size_t data_len)
{
    buf_add(out, "\0\0\0", RNDUP(data_len) - data_len);
}

ssize_t wire_read_output(struct buf *out, const qt_msg *output, int fd, size_t max)
{
    qt_msg msg = *output;
    ssize_t n = read(fd, buf_reserve(out, WIRE_OUTPUT_HEAD + RNDUP(max)) + WIRE_OUTPUT_HEAD, max);

    if (n > 0) {
        BODY(&msg).output.data.qt_data_len = (u_int)n;
        wire_put_output_head(out, &msg);
        out->len += (size_t)n;
        wire_put_padding(out, (size_t)n);
    }
    return n;
}

enum wire_result wire_take_frame(struct buf *in, qt_frame *frame)
{
    struct record_reader r;
    enum wire_result result =
        take(in, &r, WIRE_CODEC(xdr_qt_frame), frame, sizeof *frame, QT_FRAME_MAX);

    if (result == WIRE_OK && r.unknown_arm)
        frame->type = QT_PING;
    return result;
}

enum wire_result wire_take_msg(struct buf *in, qt_msg *msg)
{
    return take_message(in, WIRE_CODEC(xdr_qt_msg_fields), msg, sizeof *msg, &msg->body.type,
                        &BODY(msg).unknown);
}

size_t wire_until_next_head(const struct buf *in)
{
    size_t first = in->len < WIRE_OUTPUT_HEAD ? 0 : HEADER + length_of_first(in);

    return MAX(first + WIRE_OUTPUT_HEAD, in->len + 1) - in->len;
}

size_t wire_take_stdout_head(struct buf *in, size_t least)
{
    struct record_reader r;
    qt_msg msg = {0};
    const qt_output *output = &BODY(&msg).output;

    if (in->len != WIRE_OUTPUT_HEAD || length_of_first(in) < least)
        return 0;
    /* This fails for want of the data, with all that comes before it filled in. */
    record_reader_init(&r, in->data + HEADER, in->len - HEADER);
    xdr_qt_msg_fields(&r.xdr, &msg);

    size_t len = msg.body.type == QT_OUTPUT && output->stream == 1 ? output->data.qt_data_len : 0;
    wire_free_msg(&msg);
    if (!len || len > QT_DATA_MAX || HEADER + length_of_first(in) != in->len + RNDUP(len))
        return 0;
    buf_drop(in, in->len);
    return len;
}

void wire_copy_farm_msg(const qt_farm_msg *from, qt_farm_msg *to)
{
    struct buf record = {0};

    wire_put_farm_msg(&record, from);
    wire_take_farm_msg(&record, to);
    buf_free(&record);
}

void wire_free_frame(qt_frame *frame)
{
    xdr_free(WIRE_CODEC(xdr_qt_frame), frame);
}

void wire_free_msg(qt_msg *msg)
{
    xdr_free(WIRE_CODEC(xdr_qt_msg_fields), msg);
}

bool wire_put_step_msg(struct buf *out, const qt_step_msg *step_msg)
{
    return wire_put(out, WIRE_CODEC(xdr_qt_step_msg_fields), step_msg, QT_MSG_MAX);
}

enum wire_result wire_take_step_msg(struct buf *in, qt_step_msg *step_msg)
{
    return take_message(in, WIRE_CODEC(xdr_qt_step_msg_fields), step_msg, sizeof *step_msg,
                        &step_msg->content.type, &CONTENT(step_msg).unknown);
}

void wire_free_step_msg(qt_step_msg *step_msg)
{
    xdr_free(WIRE_CODEC(xdr_qt_step_msg_fields), step_msg);
}

bool wire_put_farm_msg(struct buf *out, const qt_farm_msg *farm_msg)
{
    return wire_put(out, WIRE_CODEC(xdr_qt_farm_msg_fields), farm_msg, QT_MSG_MAX);
}

enum wire_result wire_take_farm_msg(struct buf *in, qt_farm_msg *farm_msg)
{
    return take_message(in, WIRE_CODEC(xdr_qt_farm_msg_fields), farm_msg, sizeof *farm_msg,
                        &farm_msg->content.type, &FARM_MSG(farm_msg).unknown);
}

void wire_free_farm_msg(qt_farm_msg *farm_msg)
{
    xdr_free(WIRE_CODEC(xdr_qt_farm_msg_fields), farm_msg);
}

void wire_explain_unknown(const qt_msg *request, const char *host, struct report *r)
{
    report_init(r, CAUSE_VERSION_MISMATCH, host, "qtether %s there knows no request of type %u",
                PACKAGE_VERSION, BODY(request).unknown);
    REPORT_SET(r->likely, "the job has met a later release of qtether");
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
        .step_code = r->step_code,
        .errnum = r->errnum,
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
    r->step_code = wire->step_code < STEP_COUNT ? wire->step_code : STEP_OTHER;
    r->errnum = wire->errnum;
}

qt_caller wire_from_caller(void)
{
    struct softlimits own;
    uint32_t unsure = job_changed_limits(&own);
    qt_caller caller = {.limits_given = own.given, .limits_unsure = unsure};

    memcpy(caller.limits, own.value, sizeof caller.limits);
    return caller;
}

void wire_to_settings(const qt_job *job, struct settings *s)
{
    struct strv words = {0};

    strv_unpack(&words, job->settings.qt_words_val, job->settings.qt_words_len);
    settings_defaults(s);
    settings_import(s, words.v);
    strv_free(&words);
}
