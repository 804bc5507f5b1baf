# A stand-in PBS server for one test, without a lab. It has no hosts, and a hook of the site's own.

# shellcheck source=tests/lab/common.bash
. "$(dirname "${BASH_SOURCE[0]}")/common.bash"

# Sets rsh, and nodefile to that of job 7.head on n1 and n2.
# shellcheck disable=SC2034
standin_server() {
    need_commands python3 jq
    export PBS_EXEC=$BATS_TEST_DIRNAME/../lab/pbs-standin PBS_HOME=$BATS_TEST_TMPDIR PBS_SERVER=head
    export HOME=$BATS_TEST_TMPDIR SGE_ROOT=/nowhere
    rsh=$QTETHER_PREFIX/bin/qtether-rsh
    nodefile=$PBS_HOME/aux/7.head
    mkdir "$PBS_HOME/aux"
    printf '%s\n' n1 n2 >"$nodefile"
    echo '{"nodes": {}}' >"$PBS_HOME/nodes.json"
    printf '%s\n' 'Hook pbs_cgroups' '    enabled = true' '    event = exechost_startup,' $'\texecjob_end' '' \
        >"$PBS_HOME/others"
}

# hook [NAME=VALUE]...: the variables of a job after the installed hook has seen it.
hook() {
    python3 -S "$PBS_EXEC/run_hook.py" "$PBS_HOME/hook/script" "$nodefile" "$@"
}
