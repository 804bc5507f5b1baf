# Shared by the files that run once for each transport, named FILE-builtin, FILE-ssh and FILE-pair.

transport=${BATS_TEST_FILENAME##*-}
transport=${transport%.bats}

# start_cluster: eight hosts over this file's transport. With the pair, ssh and sshd cannot run.
start_cluster() {
    ge_start 8 "${transport/pair/builtin}" || return
    [[ $transport != pair ]] || gelab no-ssh || exit
}

# install_qtether PE...
install_qtether() {
    local options=("${@/#/--pe=}")
    [[ $transport != pair ]] || options+=("${RSH[@]}")
    lab_on head qtether install gridengine "${options[@]}"
    gelab sync
}

# Jobs that a failed test left must not hold the slots of the next.
delete_jobs() {
    [[ -n ${LAB_OBSTACLE-} || -n ${BATS_TEST_COMPLETED-} ]] || ge qdel -u '*' || true
}

# script TEXT: a job script that stops at the first failure, and may call await. $master and $slave
# name the first two hosts, and $hosts all of them.
script() {
    echo '#!/bin/bash'
    declare -f await fail
    cat <<'END'
set -e -o pipefail
mapfile -t hosts < <(awk '!seen[$1]++ { print $1 }' "$PE_HOSTFILE")
master=${hosts[0]} slave=${hosts[1]}
END
    printf '%s\n' "$1"
}

# run_script TEXT QSUB_ARGS...: run it as a job that must exit 0 with at most one task a host.
# shellcheck disable=SC2154
run_script() {
    ge_job "${@:2}" < <(script "$1")
    assert_equal "$job_status" 0
    assert_one_task_a_host "$job_id"
}
