AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_builddir) \
	-DBINDIR='"$(bindir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	-DPKGDATADIR='"$(pkgdatadir)"' -DSYSCONFDIR='"$(sysconfdir)"' \
	$(TIRPC_CFLAGS) $(LIBCONFIG_CFLAGS) $(LIBEVENT_CFLAGS) $(OPENSSL_CFLAGS) $(JANSSON_CFLAGS)
ARFLAGS = cr
BASE_CFLAGS = -std=gnu11 -pthread $(HARDEN_CFLAGS)
AM_CFLAGS = $(BASE_CFLAGS) -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-truncation $(WERROR)
# "now" also keeps the dynamic linker out of a child that shares our memory (lib/base/lean.h).
AM_LDFLAGS = -pthread -Wl,--as-needed -Wl,-z,relro,-z,now $(HARDEN_LDFLAGS)

# With --as-needed, a program loads only the libraries that it calls.
LDADD = libpe.a libqtether.a libproto.a \
	$(TIRPC_LIBS) $(LIBCONFIG_LIBS) $(LIBEVENT_LIBS) $(OPENSSL_LIBS) $(JANSSON_LIBS)

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
dist_man_MANS =
dist_doc_DATA = README NEWS
dist_pkgdata_DATA =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
TESTS =

include lib/local.am
include pe/local.am
include plugin/local.am
include plugin/gridengine/rsh/local.am
include plugin/farm/local.am
include plugin/pmi/local.am
include plugin/ssh/local.am
include plugin/step/local.am
include shim/local.am
include shim/qsub/local.am
include cmd/local.am
include cmd/farm/local.am
include cmd/run/local.am
include etc/local.am
include tests/local.am
include tests/sim/local.am
