# Helpers for the files that install qtether in a Grid Engine lab and look at what that changed.

site() { lab_on head qtether "$1" gridengine "${@:2}"; }
no_jobs() { [[ -z $(ge qstat -u '*') ]]; }
settled() { no_jobs || [[ -n $(ge qselect -qs E 2>/dev/null) ]]; }

# dump: all that an install may touch. The lab keeps a mark of its own in xterm.
dump() {
    lab_on head bash <<'SCRIPT' | grep -v '^xterm'
PATH=/usr/lib/gridengine:$PATH
qconf -sconf && qconf -sc && qconf -sq '*' && qconf -spl
for pe in $(qconf -spl); do qconf -sp "$pe"; done
find "$SGE_ROOT/default/common" ! -name 'accounting*' | sort
SCRIPT
}

# assert_as_before: the site is as when "dump >$LAB_DIR/before" was run.
assert_as_before() {
    dump | diff "$LAB_DIR/before" -
}

assert_no_queue_in_error() {
    assert_equal "$(ge qselect -qs E 2>/dev/null)" ''
}

# doctor ARGS...: run it on head as alice, and set found to "LEVEL CHECK SUBJECT: TEXT" lines.
# shellcheck disable=SC2034,SC2154
doctor() {
    run --separate-stderr lab_on head -u alice qtether doctor --json "$@"
    json=$output
    found=$(jq -r '.findings[] | "\(.level) \(.check) \(.subject // "-"): \(.text)"' <<<"$json")
    echo "$found"
    # Where the pair went in by force, doctor rightly fails on that alone.
    ! is_ocs || [[ $(grep ^failure <<<"$found") != 'failure first-hop -: OCS '*'become root' ]] || status=0
}

covered=()

# cover SOURCE PATH: on every host, and nowhere else, lay SOURCE over PATH until uncover.
cover() {
    local host
    for host in $(lab_hosts); do lab_on "$host" mount --bind "$1" "$2"; done
    covered=("$2" "${covered[@]}")
}

uncover() {
    local host path
    for path in "${covered[@]}"; do
        for host in $(lab_hosts); do lab_on "$host" umount -l "$path"; done
    done
    covered=()
}

give_the_sensor_a_log() {
    echo 'sender=0 qtether: test' >"$LAB_DIR/syslog"
    echo "sensor = { file = \"$LAB_DIR/syslog\"; };" >"$LAB_DIR/sensor.conf"
    cover "$LAB_DIR/sensor.conf" "$QTETHER_PREFIX/etc/qtether.conf"
}

# clear_site: after a test, take out its jobs, its covers and qtether.
clear_site() {
    [[ -z ${LAB_OBSTACLE-} ]] || return 0
    uncover
    ge qdel -u '*' >/dev/null || true
    await 60 no_jobs
    site uninstall >/dev/null
}
