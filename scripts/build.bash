# Building for the scripts in this folder. Each flavour has a folder under build/ and a prefix.

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
cores=$(nproc)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# logged LOG CMD...: run CMD quietly, and show the end of its output if it fails.
logged() {
    local log=$1
    shift
    mkdir -p "${log%/*}"
    "$@" &>"$log" && return
    tail -n 60 "$log" >&2
    echo "${0##*/}: failed: $* (the whole output is in $log)" >&2
    return 1
}

# own_directory PATH: make it if need be, and print it.
own_directory() {
    mkdir -m 755 "$1" 2>/dev/null || true
    [[ -d $1 && -O $1 && ! -L $1 ]] || die "$1 is not a directory of ours"
    echo "$1"
}

# prefix_of FLAVOUR. The users of a lab may not be able to enter the checkout, and its hosts have
# their own /tmp. The name is stable because the paths are compiled in.
prefix_of() {
    local base
    base=$(own_directory "/var/tmp/qtether-$EUID-$(cksum <<<"$top" | cut -d' ' -f1)") || return
    echo "$base/$1"
}

# configure_flavour FLAVOUR [CONFIGURE_ARGS...]: configure build/FLAVOUR, unless it already is so,
# with the libraries that are installed now.
configure_flavour() {
    local dir=$top/build/$1 prefix wanted
    prefix=$(prefix_of "$1") || return
    set -- "--prefix=$prefix" "${@:2}"
    [[ ! -f $top/config.status ]] || die "the checkout is configured in place; run 'make distclean'"
    [[ -x $top/configure ]] || logged "$top/build/autoreconf.log" autoreconf -i "$top" || return
    wanted="$* $(pkg-config --list-all 2>/dev/null | cut -d' ' -f1 | sort | cksum)"
    [[ ! -f $dir/Makefile || $(cat "$dir/arguments" 2>/dev/null) != "$wanted" ]] || return 0
    rm -rf "$dir"
    logged "$dir/configure.log" env -C "$dir" ../../configure "$@" && echo "$wanted" >"$dir/arguments"
}

# build_flavour FLAVOUR [CONFIGURE_ARGS...]: build and install it afresh, and set QTETHER_PREFIX.
build_flavour() {
    local dir=$top/build/$1
    configure_flavour "$@" || return
    QTETHER_PREFIX=$(prefix_of "$1") || return
    export QTETHER_PREFIX
    logged "$dir/make.log" make -C "$dir" -j"$cores" || return
    rm -rf "$QTETHER_PREFIX"
    (umask 022 && logged "$dir/install.log" make -C "$dir" install)
}

# build_plain: the optimised build that the scripts share. In CI a warning is an error.
build_plain() {
    local strict=()
    [[ ${CI-} != true ]] || strict=(--enable-werror)
    build_flavour plain "${strict[@]}" CFLAGS='-O2 -g1'
}
