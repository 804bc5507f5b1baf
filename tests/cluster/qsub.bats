#!/usr/bin/env bats
# The qsub shim in front of the real qsub. Jobs are held, so that their requests can be read.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine

# n1 and n2 have 4 slots in all.q. PE mpi is only on short.q (4 slots on n1, 8 on n2) and debug.q (1 on n1).
setup_file() {
    ge_start 2 || return 0
    printf '%s\n' 'group_name @big' 'hostlist n2' >"$LAB_DIR/big"
    printf '%s\n' 'group_name @allhosts' 'hostlist n1 @big' >"$LAB_DIR/all"
    ge qconf -Ahgrp big && ge qconf -Ahgrp all
    gelab pe mpi '$round_robin'
    gelab pe smp '$pe_slots' control_slaves FALSE
    gelab pe three 3
    gelab pe few '$fill_up' slots 3
    gelab pe loose '$fill_up' control_slaves FALSE
    gelab pe idle '$fill_up'
    ge qconf -dattr queue pe_list 'mpi idle' all.q
    gelab queue short.q @allhosts pe_list mpi slots '4,[@big=8]' h_rt 1:00:00 h_vmem '2G,[n2=4G]' \
        complex_values mem_free=8G
    gelab queue debug.q n1 pe_list mpi slots 1 h_rt 0:10:00 h_vmem 1G complex_values mem_free=1G \
        shell_start_mode posix_compliant
    echo 'qsub = { timeout = "100s"; };' >"$LAB_DIR/patient.conf"
    printf '%s\n' "QTETHER_CONFIG=$LAB_DIR/patient.conf" \
        'PATH=/usr/lib/gridengine:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin' >>"$LAB_DIR/env"
}

teardown_file() { ge_stop; }

setup() {
    need_lab
    home=$LAB_DIR/home/alice
    rm -f "$home/.sge_request" "$LAB_DIR/sge/default/common/sge_request"
    echo true >"$home/job.sh"
}

shim() {
    lab_on head -u alice "$SHIMS/qsub" -h -terse "$@"
}

# refused TEXT QSUB_ARGS...: the shim refuses, and the scheduler agrees that the job cannot run.
refused() {
    run -1 --separate-stderr shim "${@:2}"
    assert_equal "$output" ''
    assert_contains "$stderr" "qtether: refused: $1"
    run ! ge -u alice qsub -w v "${@:2}"
    assert_matches "$output" 'no suitable queues|does not exist'
}

# accepted QSUB_ARGS...: the shim says nothing, and the scheduler agrees that the job can run.
accepted() {
    run -0 shim "$@"
    assert_matches "$output" '^[0-9]+$'
    run -0 ge -u alice qsub -w v "$@"
}

@test "time and memory over every eligible queue's limit are refused" {
    refused 'h_rt=2:00:00 is over the limit of every queue with PE mpi (short.q 1:00:00, debug.q 0:10:00); ask for less' \
        -pe mpi 2 -l h_rt=2:00:00 job.sh
    accepted -pe mpi 2 -l h_rt=3600 job.sh
    refused 'h_rt=3601 is over' -pe mpi 2 -l h_rt=3601 job.sh
    refused 'h_rt=0:20:0 is over the limit of every queue with PE mpi that -q allows (debug.q 0:10:00)' \
        -pe mpi 1 -q debug.q -l h_rt=0:20:0 job.sh
    accepted -pe mpi 2 -l h_vmem=4G job.sh
    refused 'h_vmem=4.1G is over the limit of every queue with PE mpi (short.q 2G, short.q 4G, debug.q 1G)' \
        -pe mpi 2 -l h_vmem=4.1G job.sh
    refused 'mem_free=9G is over' -pe mpi 2 -l mf=9G job.sh
    accepted -pe mpi 2 -soft -l h_rt=2:00:00 job.sh
    is_ocs || accepted -pe '[mr]*' 2 -l h_rt=2:00:00 job.sh
}

@test "a PE that does not exist, or is on no queue that the job may use, is refused" {
    refused 'there is no PE mpj; choose one of few, fill,' -pe mpj 2 job.sh
    refused 'there is no PE x*' -pe 'x*' 2 job.sh
    refused 'PE idle is on no queue' -pe idle 2 job.sh
    refused '-q all.q names no queue with PE mpi, which is on short.q, debug.q' -pe mpi 2 -q all.q job.sh
}

@test "more slots than the PE or its hosts can give are refused, under each allocation rule" {
    accepted -pe mpi 13 job.sh
    refused '-pe mpi 14 is more than the 13 slots that PE mpi can ever give (all slots of its queues)' -pe mpi 14 job.sh
    refused '-pe mpi 14-32 is more' -pe mpi 14-32 job.sh
    accepted -pe mpi 8-32 job.sh
    accepted -pe mpi 8 -q '*@@big' job.sh
    refused '-pe mpi 9 is more than the 8 slots' -pe mpi 9 -q '*@@big' job.sh
    refused '-pe mpi 9 is more than the 8 slots' -pe mpi 9 -l h_vmem=3G job.sh
    accepted -pe smp 4 job.sh
    refused '-pe smp 5 is more than the 4 slots that PE smp can ever give (the largest host' -pe smp 5 job.sh
    accepted -pe three 4-6 job.sh
    refused '-pe three 9 is more than the 6 slots' -pe three 9 job.sh
    refused '-pe three 4: PE three gives exactly 3 slots on each host' -pe three 4 job.sh
    refused '-pe few 4 is more than the 3 slots that PE few can ever give (its slots setting)' -pe few 4 job.sh
}

@test "default files, the script and the command line count in the scheduler's order" {
    echo '-l h_rt=9:0:0 -q debug.q' >"$LAB_DIR/sge/default/common/sge_request"
    refused 'h_rt=9:0:0 is over' -pe mpi 1 job.sh
    echo '-l h_rt=0:30:0 -q short.q@n1' >"$home/.sge_request"
    accepted -pe mpi 4 job.sh
    printf '%s\n' '#$ -pe mpi 99' '##$ -l h_rt=1' '#$ -q debug.q ## for now' >"$home/job.sh"
    if [[ $(ge qconf -help) == 'OCS 9.0.'* ]]; then # where each -q adds to the others
        accepted -pe mpi 1 job.sh
    else
        refused 'h_rt=0:30:0 is over' -pe mpi 1 job.sh
    fi
    accepted -pe mpi 1 -l h_rt=60 job.sh
    accepted -pe mpi 8 -q short.q@n2 job.sh
    accepted -clear -pe mpi 13 job.sh
    accepted -C '#X' -pe mpi 4 job.sh
    accepted -b y -pe mpi 4 ./job.sh
    refused '-pe mpi 99 is more' -l h_rt=60 job.sh
}

@test "control_slaves FALSE gives a warning, and the job keeps its own launcher" {
    run -0 --separate-stderr shim -pe loose 8 job.sh
    assert_contains "$stderr" 'warning: PE loose has control_slaves FALSE'
    refute_contains "$(ge qstat -j "$output")" qtether-rsh
}

@test "CRLF is refused where the script cannot start, and pointed out elsewhere" {
    printf '#!/bin/sh\r\n#$ -pe mpi 1\r\ntrue\r\n' >"$home/job.sh"
    run -1 shim -q short.q job.sh
    assert_contains "$output" 'refused: line 1 of job.sh ends in CRLF'
    run -0 shim -q debug.q job.sh
    assert_matches "$output" 'warning: line 1 of job.sh ends in CRLF.*[0-9]$'
}

@test "where a JSV may rewrite the request, the shim only warns" {
    printf '%s\n' '#!/bin/bash' 'while read -r line; do case $line in START) echo STARTED ;;' \
        'BEGIN) echo "PARAM l_hard h_rt=60"; echo "RESULT STATE CORRECT" ;; QUIT) exit ;; esac; done' >"$LAB_DIR/jsv"
    chmod +x "$LAB_DIR/jsv"
    run -0 shim -jsv "$LAB_DIR/jsv" -pe mpi 2 -l h_rt=2:00:00 job.sh
    assert_contains "$output" 'warning: h_rt=2:00:00 is over'
    gelab set jsv_url "$LAB_DIR/jsv"
    run shim -pe mpi 2 -l h_rt=2:00:00 job.sh
    warned="$status $output"
    echo 'qsub = { site_rewrites = false; timeout = "100s"; };' >"$LAB_DIR/sure.conf"
    run lab_on head -u alice QTETHER_CONFIG="$LAB_DIR/sure.conf" qtether qsub -pe mpi 2 -l h_rt=2:00:00 job.sh
    gelab set jsv_url none
    assert_matches "$warned" '^0 qtether: warning: h_rt=2:00:00 is over'
    assert_matches "$status $output" '^1 qtether: refused'
}

@test "a qmaster that does not answer in time leaves the job unchecked" {
    qmaster=$(<"$LAB_DIR/spool/qmaster/qmaster.pid")
    lab_on head kill -STOP "$qmaster"
    lab_on head -u alice QTETHER_CONFIG= qtether qsub -h -terse -pe mpi 99 job.sh \
        >"$BATS_TEST_TMPDIR/out" 2>"$BATS_TEST_TMPDIR/err" 3>&- &
    await 60 grep -q 'not checked: qconf -spl: no answer in time' "$BATS_TEST_TMPDIR/err" || late=1
    lab_on head kill -CONT "$qmaster"
    wait $!
    [[ -z ${late-} ]]
    ge qstat -j "$(<"$BATS_TEST_TMPDIR/out")"
}

@test "-sync gives the job's status, and with no hooks the job has the variables" {
    run -7 --separate-stderr lab_on head -u alice qtether qsub -sync y -terse -cwd -o sync.out -pe rr 2 \
        <<<'echo "${OMPI_MCA_plm_rsh_agent%% *}"; exit 7'
    assert_matches "$output" '^[0-9]+($|[[:space:]]Job)'
    assert_equal "$(<"$home/sync.out")" "$QTETHER_PREFIX/bin/qtether-rsh"
}

@test "ordinary submissions of many forms give the same request as without the shim" {
    echo '-m n -A site' >"$LAB_DIR/sge/default/common/sge_request"
    echo '-j y # merge' >"$home/.sge_request"
    cp "$BATS_TEST_DIRNAME/qsub-forms.bash" "$home"
    run -0 lab_on head -u alice bash qsub-forms.bash "$SHIMS/qsub"
    assert_matches "$output" '^([0-9]+) forms alike$'
    ((BASH_REMATCH[1] >= 50))
}
