# Helpers for bats files that start a lab, whatever its scheduler. They come with common.bash and
# with the lab_ functions of hosts.bash (lab_on, lab_fault, lab_heal, lab_processes).

LAB_TOOLS=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tests/lab/common.bash
. "$LAB_TOOLS/common.bash"

# One lab for each test file of each run. scripts/test sets LAB_RUN, to find what a run left behind.
LAB_NAME=qt-${LAB_RUN:-${BATS_RUN_TMPDIR##*-}}-$(basename "$BATS_TEST_FILENAME" .bats)
LAB_DIR=/var/tmp/$LAB_NAME
# shellcheck source=tests/lab/hosts.bash
. "$LAB_TOOLS/hosts.bash"

# lab_obstacle: print why this machine cannot hold a lab, if it cannot.
lab_obstacle() {
    if ((EUID != 0)); then
        echo "a test cluster needs root"
    elif ! unshare -mnp true 2>/dev/null; then
        echo "a test cluster needs namespaces, which this machine does not allow"
    fi
}

# need_lab: in setup(), skip the test if setup_file() set LAB_OBSTACLE instead of starting a lab.
need_lab() {
    [[ -z ${LAB_OBSTACLE-} ]] || skip_or_fail "$LAB_OBSTACLE"
}

# job_text FILE...: what a job has written so far, less one line of Open MPI's. mpirun and its child
# both set the child's process group, and mpirun warns if the child got to its exec first. That
# happens by chance, with any launcher.
job_text() {
    LC_ALL=C sed -E '/^\[[^ ]+\] plm:(rsh|ssh): Warning: setpgid\(.*\) failed in parent .*\(13\)$/d' \
        "$@" 2>/dev/null || true
}

# hang_filesystem HOST PATH: a FUSE mount whose server never answers, until the lab goes.
# shellcheck disable=SC2016
hang_filesystem() {
    lab_on "$1" bash -c 'mkdir -p "$0" && exec 9<>/dev/fuse &&
        mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other hung "$0" &&
        { sleep infinity &>/dev/null & }' "$2" 3>&-
}

no_processes() {
    local left
    left=$(lab_processes "$@")
    [[ -z $left ]] || fail "processes are left:" "$left"
}

# assert_no_processes [HOST...]: within 30 s, no process of a user or of qtether is left.
assert_no_processes() {
    await 30 no_processes "$@"
}
