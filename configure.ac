AC_PREREQ([2.69])
AC_INIT([qtether], [0.3.0])
AC_CONFIG_SRCDIR([lib/wire/proto.x])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
AC_PATH_PROG([RPCGEN], [rpcgen])
AS_IF([test -z "$RPCGEN"], [AC_MSG_ERROR([rpcgen is missing (Debian: rpcsvc-proto; RHEL: rpcgen)])])

PKG_CHECK_MODULES([TIRPC], [libtirpc])
PKG_CHECK_MODULES([LIBCONFIG], [libconfig >= 1.5])
PKG_CHECK_MODULES([LIBEVENT], [libevent_core >= 2.1.8])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 1.1.1b])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0])
PKG_CHECK_MODULES([MUNGE], [munge], [have_munge=yes], [have_munge=no])
AM_CONDITIONAL([HAVE_MUNGE], [test "$have_munge" = yes])
AS_IF([test "$have_munge" = yes], [AC_CHECK_LIB([pam], [pam_start], [:],
    [AC_MSG_ERROR([the rsh pair needs libpam (Debian: libpam0g-dev; RHEL: pam-devel)])])])
AS_IF([test "$have_munge" = yes], [AC_DEFINE([HAVE_MUNGE], [1], [Define if libmunge is there.])],
    [AC_MSG_WARN([libmunge is missing, so the rsh pair and the direct starter are left out])])
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

no_pmix="libpmix 2.2.5 or later is missing (Debian: libpmix-dev; RHEL: pmix-devel)"
AC_ARG_WITH([pmix],
    [AS_HELP_STRING([--with-pmix], [start Open MPI ranks with libpmix (default: if it is there)])])
pmix_version=4.2.0
dnl libpmix 2, which RHEL 8 has, comes without a file for pkg-config.
AS_IF([test "$with_pmix" != no], [PKG_CHECK_MODULES([PMIX], [pmix >= 2.2.5],
    [have_pmix=yes pmix_version=$($PKG_CONFIG --modversion pmix)],
    [AC_CHECK_LIB([pmix], [PMIx_server_init], [AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <pmix_version.h>
        #if PMIX_VERSION_MAJOR != 2 || PMIX_VERSION_MINOR != 2 || PMIX_VERSION_RELEASE < 5
        #error
        #endif]])], [have_pmix=yes pmix_version=2.2.5 PMIX_LIBS=-lpmix])])])])
AS_IF([test "$have_pmix" = yes], [AC_DEFINE([HAVE_PMIX], [1], [qtether-pmix uses libpmix.])],
    [test "$with_pmix" = yes], [AC_MSG_ERROR([$no_pmix])])
AC_DEFINE_UNQUOTED([PMIX_BUILT_VERSION], ["$pmix_version"],
    [The release of libpmix that ranks are told of.])
AM_CONDITIONAL([HAVE_PMIX], [test "$have_pmix" = yes])

dnl Hardening comes before the builder's own flags, which therefore win. Fortify is the exception:
dnl a second level is a warning, it needs optimisation, and it hides calls from the sanitizers.
AC_MSG_CHECKING([whether to add _FORTIFY_SOURCE])
AS_CASE(["$CC $CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE*|*-fsanitize=*], [fortify=no],
    [AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#if defined _FORTIFY_SOURCE || !defined __OPTIMIZE__
        #error
        #endif]])], [fortify=yes HARDEN_CFLAGS=-D_FORTIFY_SOURCE=2], [fortify=no])])
AC_MSG_RESULT([$fortify])

dnl QT_HARDEN(COMPILER_FLAGS, LINKER_FLAGS): use them if they work beside the builder's.
AC_DEFUN([QT_HARDEN], [
    AC_MSG_CHECKING([whether $1 $2 works])
    saved_CFLAGS=$CFLAGS saved_LDFLAGS=$LDFLAGS
    CFLAGS="-Werror $1 $CFLAGS" LDFLAGS="$2 $LDFLAGS"
    AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <stdio.h>
        int main(void) { return fputs("a", stderr); }]])],
        [HARDEN_CFLAGS="$HARDEN_CFLAGS $1" HARDEN_LDFLAGS="$HARDEN_LDFLAGS $2"; AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])])
    CFLAGS=$saved_CFLAGS LDFLAGS=$saved_LDFLAGS])
QT_HARDEN([-fstack-protector-strong])
QT_HARDEN([-fstack-clash-protection])
QT_HARDEN([-fPIE], [-pie])
AC_SUBST([HARDEN_CFLAGS])
AC_SUBST([HARDEN_LDFLAGS])

dnl The shared libtirpc loads Kerberos, and on RHEL OpenSSL with it, at every start of a shim.
dnl Only its XDR routines are used, so take them from the static library where there is one.
dnl A sanitizer wraps those routines, and finds the real ones only in a shared library.
AC_MSG_CHECKING([whether XDR can be linked statically])
saved_CPPFLAGS=$CPPFLAGS saved_LDFLAGS=$LDFLAGS saved_LIBS=$LIBS
static_tirpc="$($PKG_CONFIG --libs-only-L libtirpc) -l:libtirpc.a"
CPPFLAGS="$HARDEN_CFLAGS $CPPFLAGS $TIRPC_CFLAGS" LDFLAGS="$HARDEN_LDFLAGS $LDFLAGS"
LIBS="$static_tirpc $LIBS"
AS_CASE(["$CC $CFLAGS"], [*-fsanitize=*], [AC_MSG_RESULT([no])], [AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <rpc/rpc.h>]],
        [[XDR x; char *s = 0; xdrmem_create(&x, 0, 0, XDR_DECODE); return xdr_string(&x, &s, 1);]])],
    [TIRPC_LIBS=$static_tirpc; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])])
CPPFLAGS=$saved_CPPFLAGS LDFLAGS=$saved_LDFLAGS LIBS=$saved_LIBS

dnl Our programs run in a job's environment, where conda or a module may offer other libraries under
dnl the same names. Unlike DT_RUNPATH, DT_RPATH comes before LD_LIBRARY_PATH, also for the libraries
dnl that ours need. Its order is the linker's: the directories of -L, and then the system's.
AC_ARG_ENABLE([rpath], [AS_HELP_STRING([--disable-rpath],
    [let a job's LD_LIBRARY_PATH replace the libraries that qtether was built with])])
# rpath_option LINKER_FLAGS MODULES
rpath_option() {
    {
        for flag in $1; do echo "$flag"; done | sed -n 's,^-L/,/,p'
        for module in $2; do $PKG_CONFIG --variable=libdir $module 2>/dev/null; done >conftest.rpath
        grep -v '^\(/usr\)\?/lib' conftest.rpath
        cat conftest.rpath
    } | grep ^/ | awk '!seen[[$0]]++' | paste -sd: | sed 's/^./-Wl,--disable-new-dtags,-rpath,&/'
}
dnl libpmix may belong to a user, so only its own helper, which root never runs, looks there.
rpath_flags="$LDFLAGS $TIRPC_LIBS $LIBCONFIG_LIBS $LIBEVENT_LIBS $OPENSSL_LIBS $JANSSON_LIBS $MUNGE_LIBS"
rpath_modules="libtirpc libconfig libevent_core openssl jansson munge"
AS_IF([test "$enable_rpath" != no], [RPATH_LIBS=$(rpath_option "$rpath_flags" "$rpath_modules")
    HWLOC_RPATH_LIBS=$(rpath_option "$LDFLAGS $HWLOC_LIBS" hwloc)
    PMIX_RPATH_LIBS=$(rpath_option "$rpath_flags $PMIX_LIBS" "pmix $rpath_modules")])
AC_SUBST([RPATH_LIBS])
AC_SUBST([HWLOC_RPATH_LIBS])
AC_SUBST([PMIX_RPATH_LIBS])
AM_CONDITIONAL([STATIC_TIRPC], [test "$TIRPC_LIBS" = "$static_tirpc"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test "$have_pmix" != yes && test "$with_pmix" != no],
    [AC_MSG_WARN([$no_pmix, so "qtether run" will not start Open MPI])])
