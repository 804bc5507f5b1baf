/* Records of proto.x, step_msg.x and farm.x, to and from bytes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/job/report.h"
#include "lib/job/settings.h"
#include "lib/util/buf.h"
#include "lib/wire/farm.h"
#include "lib/wire/proto.h"
#include "lib/wire/step_msg.h"

enum wire_result {
    WIRE_BAD = -1,
    WIRE_MORE = 0,
    WIRE_OK = 1
};

/* Append one record. They return false, and add nothing, if a field is over its maximum. Every
 * string of the arm in use must be set: "" and not NULL. */
bool wire_put_frame(struct buf *out, const qt_frame *frame);
bool wire_put_msg(struct buf *out, const qt_msg *msg);
bool wire_put_step_msg(struct buf *out, const qt_step_msg *step_msg);
bool wire_put_farm_msg(struct buf *out, const qt_farm_msg *farm_msg);

/* The same two ways for a record of a .x file that does not grow, of SIZE in memory and at most
 * MAX bytes long. Bytes left over are WIRE_BAD.
 * The cast is through void (*)(void), the one function type that converts without a warning. */
#define WIRE_CODEC(function) ((xdrproc_t)(void (*)(void))(function))
bool wire_put(struct buf *out, xdrproc_t codec, const void *record, size_t max);
enum wire_result wire_take(struct buf *in, xdrproc_t codec, void *record, size_t size, size_t max);

/* For a writer that moves a record's data itself. These append all that comes before the data,
 * which is within QT_DATA_MAX. The data must follow, and then wire_put_padding(). */
void wire_put_segment_head(struct buf *out, const qt_segment *segment);
void wire_put_output_head(struct buf *out, const qt_msg *output);
void wire_put_padding(struct buf *out, size_t data_len);

/* Appends OUTPUT with one read of FD, of at most MAX bytes, as its data. Returns as read() does,
 * and adds nothing unless that is positive. */
ssize_t wire_read_output(struct buf *out, const qt_msg *output, int fd, size_t max);

/* Remove the first record from IN. After WIRE_OK the caller frees it. A record that is too long
 * or does not decode is WIRE_BAD, and the stream is then of no more use. Unknown notices are
 * skipped, an unknown request comes as QT_UNKNOWN_*, and an unknown frame as QT_PING.
 * The bytes of a qt_data are borrowed from IN, until it is next added to, trimmed or freed. */
enum wire_result wire_take_frame(struct buf *in, qt_frame *frame);
enum wire_result wire_take_msg(struct buf *in, qt_msg *msg);
enum wire_result wire_take_step_msg(struct buf *in, qt_step_msg *step_msg);
enum wire_result wire_take_farm_msg(struct buf *in, qt_farm_msg *farm_msg);

/* For a reader that moves output from its socket without looking at it. An OUTPUT's record is a
 * head of this size, the data, and padding to a multiple of four. */
enum {
    WIRE_OUTPUT_HEAD = 32
};

/* How much to add to IN, which holds no whole record, so as to stop after a record's head. */
size_t wire_until_next_head(const struct buf *in);

/* If IN holds just the head of an OUTPUT on stdout, in a record of LEAST bytes or more, removes it
 * and returns the length of the data. Otherwise returns 0. */
size_t wire_take_stdout_head(struct buf *in, size_t least);

/* FROM is one that was taken. The caller frees TO. */
void wire_copy_farm_msg(const qt_farm_msg *from, qt_farm_msg *to);

void wire_free_frame(qt_frame *frame);
void wire_free_msg(qt_msg *msg);
void wire_free_step_msg(qt_step_msg *step_msg);
void wire_free_farm_msg(qt_farm_msg *farm_msg);

/* The report with which HOST answers a QT_UNKNOWN_MSG. */
void wire_explain_unknown(const qt_msg *request, const char *host, struct report *r);

/* The result borrows R's text. */
qt_report wire_from_report(const struct report *r);
void wire_to_report(const qt_report *wire, struct report *r);

/* The settings that a job's leader has read. */
void wire_to_settings(const qt_job *job, struct settings *s);

/* This process, for a launch whose tasks are to be like its children. It reads files. */
qt_caller wire_from_caller(void);

/* Borrows the bytes of PACKED, which strv_pack() filled. */
static inline qt_words wire_words(const struct buf *packed)
{
    return (qt_words){(u_int)packed->len, packed->data};
}
