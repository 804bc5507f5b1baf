# awk -f records.awk GROWING.x... - <RPCGEN_OUTPUT
#
# Lets the structs and unions of the .x files that are named grow, as proto.x describes, by
# putting the calls of record.h into the routines that "rpcgen -i 0" wrote. The rest passes as it is.
#
# xdr_NAME() becomes xdr_NAME_fields(), and a new xdr_NAME() puts a length before that.

FILENAME ~ /\.x$/ {
    if ($1 == "struct" || $1 == "union")
        kind["xdr_" $2] = $1
    next
}

/^#include "/ {
    print
    print "#include \"lib/wire/record.h\""
    next
}

$1 == "extern" && kind[$3] == "struct" {
    print
    sub($3, $3 "_fields")
}

/^xdr_/ {
    inside = kind[$1]
    if (inside == "struct") {
        print $0 "\n{\n\treturn record_nested(xdrs, objp, (xdrproc_t)" $1 "_fields);\n}\n\nbool_t"
        sub($1, $1 "_fields")
    }
}

inside && $1 == "if" {
    callee = substr($2, 3)
    if (inside == "union" && kind[callee] == "struct")
        sub(callee, callee "_fields")
    else if (kind[callee] != "union")
        sub(/\(xdrs,/, "(record_field(xdrs),")
}

inside == "union" && previous == "default:" {
    sub(/FALSE/, "record_unknown_arm(xdrs)")
}

# The type of a union is never absent.
inside == "union" && previous == "{" {
    sub(/record_field\(xdrs\)/, "xdrs")
}

{
    previous = $1
    print
}
