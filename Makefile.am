AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir) \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	$(TIRPC_CFLAGS) $(LIBCONFIG_CFLAGS) $(LIBEVENT_CFLAGS) $(OPENSSL_CFLAGS) $(JANSSON_CFLAGS) \
	$(MUNGE_CFLAGS)
ARFLAGS = cr
BASE_CFLAGS = -std=gnu11 -pthread $(HARDEN_CFLAGS)
AM_CFLAGS = $(BASE_CFLAGS) -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-truncation $(WERROR)
AM_LDFLAGS = -pthread -Wl,--as-needed -Wl,-z,relro,-z,now $(HARDEN_LDFLAGS)

# All but the programs' main files is in one archive. A program takes from it the objects that it
# calls, and with --as-needed loads only the libraries that those call.
noinst_LIBRARIES = libqtether.a libproto.a
all_libs = libqtether.a libproto.a \
	$(TIRPC_LIBS) $(LIBCONFIG_LIBS) $(LIBEVENT_LIBS) $(OPENSSL_LIBS) $(JANSSON_LIBS) $(MUNGE_LIBS)
LDADD = $(all_libs) $(RPATH_LIBS)

bin_PROGRAMS =
pkglibexec_PROGRAMS =
libqtether_a_SOURCES =
check_PROGRAMS =
dist_pkgdata_DATA =
EXTRA_DIST =
TESTS =

include lib/local.am
include pe/local.am
include plugin/local.am
include plugin/gridengine/local.am
include plugin/pbs/local.am
include node/local.am
include ssh/local.am
include guest/local.am
include step/local.am
include farm/local.am
include diagnose/local.am
include launch/local.am
include shim/local.am
include cmd/local.am
include docs/local.am
include etc/local.am
include tests/local.am

# rpcgen's output warns, so it has a library and flags of its own. rpcgen will not overwrite.
protocols = lib/wire/proto.x lib/wire/step_msg.x lib/wire/farm.x \
	plugin/gridengine/rsh/rsh.x ssh/forward_msg.x
BUILT_SOURCES = $(protocols:.x=.h)
nodist_libproto_a_SOURCES = $(protocols:.x=_xdr.c) $(BUILT_SOURCES)
libproto_a_CFLAGS = $(BASE_CFLAGS) -w
CLEANFILES = $(nodist_libproto_a_SOURCES)
EXTRA_DIST += $(protocols) lib/wire/records.awk

# The protocols of lib/wire can grow. The others are plain XDR.
let_grow = lib/wire/records.awk $(filter lib/wire/%,$(protocols))
rpcgen = $(MKDIR_P) $(@D) && (cd $(srcdir) && $(RPCGEN) $(1) $*.x) >$@.plain && \
	$(AWK) -f $(addprefix $(srcdir)/,$(let_grow)) - <$@.plain >$@.tmp && rm $@.plain && mv $@.tmp $@

# For these files alone: libtirpc installs headers with a .x file beside them.
$(protocols:.x=.h): %.h: %.x lib/wire/records.awk
	$(AM_V_GEN)$(call rpcgen,-h)
$(protocols:.x=_xdr.c): %_xdr.c: %.x $(let_grow)
	$(AM_V_GEN)$(call rpcgen,-i 0 -c)
