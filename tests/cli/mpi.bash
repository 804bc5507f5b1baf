# Helpers for the tests of qtether run's MPI servers.
# shellcheck disable=SC2016,SC2034

# shellcheck source=tests/cli/run.bash
. "$(dirname "${BASH_SOURCE[0]}")/run.bash"

# For a rank that is a script, and speaks PMI-1.
PMI='ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD reply; }
    join() { ask init pmi_version=1 pmi_subversion=1; ask get_my_kvsname; space=${reply##* }; }
    init() { join; ask barrier_in; }
    '

has_pmix() {
    qtether run --mpi pmix --help &>/dev/null
}

need_pmix() {
    [[ ${BUILT_WITHOUT-} != pmix ]] || skip "built without libpmix on purpose"
    has_pmix || skip_or_fail "built without libpmix"
}
