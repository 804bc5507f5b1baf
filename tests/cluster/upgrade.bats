#!/usr/bin/env bats
# A site as qtether 0.2.0 left it, with its record at version 1: tests/samples/site-v1 has what
# "install gridengine --pe mpi --pe others --rsh --load-sensor" wrote there.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load site

setup_file() {
    ge_start 2 ssh || return 0
    printf '%s\n' '#!/bin/sh' 'echo "$1 $(id -un) $USER $HOME"' >"$LAB_DIR/procedure"
    chmod 755 "$LAB_DIR/procedure"
    gelab pe mpi '$round_robin' start_proc_args "$LAB_DIR/procedure start \$job_name"
    gelab pe others '$round_robin' start_proc_args "root@$LAB_DIR/procedure start \$job_owner" \
        stop_proc_args "sgeadmin@$LAB_DIR/procedure stop \$job_id"
    give_the_sensor_a_log
    dump >"$LAB_DIR/before"
    "$BATS_TEST_DIRNAME/../mpi/build" "$LAB_DIR/mpi"
}

teardown_file() { ge_stop; }
setup() { need_lab; }

sample() {
    sed "s|@LAB@|$LAB_DIR|g; s|@PREFIX@|$QTETHER_PREFIX|g" "$BATS_TEST_DIRNAME/../samples/site-v1/$1"
}

# amend SAMPLE: filter what qconf shows, giving its keys the sample's values.
amend() {
    awk 'NR == FNR { ours[$1] = $0; next } { print $1 in ours ? ours[$1] : $0 }' <(sample "$1") -
}

install_as_version_1() {
    local state=$LAB_DIR/sge/default/common/qtether name
    mkdir -m 755 "$state"
    for name in gridengine.json qtether-relay; do
        sample "$name" | install -m 755 /dev/stdin "$state/$name"
    done
    for name in mpi others; do
        lab_on head SGE_SINGLE_LINE=1 qconf -sp "$name" | amend "$name.pe" >"$LAB_DIR/pe"
        ge qconf -Mp pe
    done
    { ge qconf -sc && echo 'qtether_failures qtether_failures INT >= NO NO 0 0'; } >"$LAB_DIR/complexes"
    ge qconf -Mc complexes
    lab_on head SGE_SINGLE_LINE=1 qconf -sconf | amend global >"$LAB_DIR/global"
    ge qconf -Mconf global
}

@test "doctor fails on the root shell, install removes it, MPI runs, and uninstall leaves no trace" {
    ge_job -pe others 2 <<<true
    stock=$job_out
    install_as_version_1
    doctor
    assert_equal "$status" 1
    assert_contains "$found" "failure hooks others: start_proc_args runs qtether's line as root"
    assert_contains "$found" "failure hooks others: stop_proc_args runs qtether's line as root"

    site install
    assert_equal "$(ge qconf -sp others)" "$(sed -n '/^pe_name *others/,/^\(qsort_args\|daemon_forks_slaves\)/p' "$LAB_DIR/before")"
    gelab sync
    doctor
    assert_equal "$status" 0
    ge_job -pe others 2 <<<true
    assert_equal "$job_out" "$stock"
    for pe in mpi others; do
        ge_job -pe "$pe" 2 <<<"mpirun.openmpi $LAB_DIR/mpi/hello.openmpi | wc -l
            mpirun.mpich $LAB_DIR/mpi/hello.mpich | wc -l"
        assert_equal "$job_status $(grep -vE '^(start|stop) ' <<<"$job_out")" $'0 2\n2'
        assert_one_task_a_host "$job_id"
    done
    site uninstall
    assert_as_before
    assert_no_queue_in_error
}

@test "uninstall alone restores such a site" {
    install_as_version_1
    site uninstall
    assert_as_before
}
