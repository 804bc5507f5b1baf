/* What XDR lacks for records that can grow. records.awk puts these calls into the routines that
 * rpcgen writes; the rules are at the head of proto.x. Only wire.c and those routines use this. */
#pragma once

#include <rpc/rpc.h>
#include <stdbool.h>

/* Decodes the bytes of one record, and never reads past them. It must not be moved. */
struct record_reader {
    XDR xdr;
    char *bytes;
    u_int len;
    bool unknown_arm;
    XDR absent;
};

void record_reader_init(struct record_reader *r, char *bytes, size_t len);

/* A struct inside another: its length, and then FIELDS. What they leave unread is skipped. */
bool_t record_nested(XDR *xdr, void *record, xdrproc_t fields);

/* The stream for the next field: XDR itself or, at the end of what the writer knew, zeros. */
XDR *record_field(XDR *xdr);

/* For a union's type that has no arm here. It decodes as an empty arm, and cannot be encoded. */
bool_t record_unknown_arm(XDR *xdr);

/* Decodes a length and steps over that many bytes, at which it points *BYTES. *LEN is set even if
 * they are missing. */
bool record_borrow(XDR *xdr, char **bytes, u_int *len, u_int max);
