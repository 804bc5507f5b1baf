/* A decoder's x_public is its record_reader, or NULL if it decodes an absent field. */
#include "lib/wire/record.h"

#include <limits.h>

/* As large as the largest array of fixed size may be. */
static const uint32_t zeros[256];

void record_reader_init(struct record_reader *r, char *bytes, size_t len)
{
    r->bytes = bytes;
    r->len = (u_int)len;
    r->unknown_arm = false;
    xdrmem_create(&r->xdr, bytes, r->len, XDR_DECODE);
    r->xdr.x_public = (char *)r;
}

static struct record_reader *reader_of(const XDR *xdr)
{
    return xdr->x_op == XDR_DECODE ? (void *)xdr->x_public : NULL;
}

bool record_borrow(XDR *xdr, char **bytes, u_int *len, u_int max)
{
    const struct record_reader *r = reader_of(xdr);

    if (!xdr_u_int(xdr, len) || *len > max)
        return false;

    u_int at = xdr_getpos(xdr);
    *bytes = r ? r->bytes + at : (char *)zeros;
    return !r || (*len <= r->len - at && xdr_setpos(xdr, at + RNDUP(*len)));
}

static bool encode_nested(XDR *xdr, void *record, xdrproc_t fields)
{
    u_int start = xdr_getpos(xdr);
    u_int len = 0;

    if (!xdr_u_int(xdr, &len) || !fields(xdr, record))
        return false;

    u_int end = xdr_getpos(xdr);
    len = end - start - BYTES_PER_XDR_UNIT;
    /* The stream of xdr_sizeof() only counts, and cannot go back. */
    return !xdr_setpos(xdr, start) || (xdr_u_int(xdr, &len) && xdr_setpos(xdr, end));
}

bool_t record_nested(XDR *xdr, void *record, xdrproc_t fields)
{
    struct record_reader inner;
    char *bytes;
    u_int len;

    if (xdr->x_op == XDR_FREE)
        return fields(xdr, record);
    if (xdr->x_op == XDR_ENCODE)
        return encode_nested(xdr, record, fields);
    if (!record_borrow(xdr, &bytes, &len, INT_MAX))
        return false;
    record_reader_init(&inner, bytes, len);
    return fields(&inner.xdr, record);
}

XDR *record_field(XDR *xdr)
{
    struct record_reader *r = reader_of(xdr);

    if (!r || xdr_getpos(xdr) < r->len)
        return xdr;
    xdrmem_create(&r->absent, (char *)zeros, sizeof zeros, XDR_DECODE);
    r->absent.x_public = NULL;
    return &r->absent;
}

bool_t record_unknown_arm(XDR *xdr)
{
    struct record_reader *r = reader_of(xdr);

    if (r)
        r->unknown_arm = true;
    return xdr->x_op != XDR_ENCODE;
}
