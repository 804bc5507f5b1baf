#!/usr/bin/env bats
# On Torque, qtether says that it cannot work and changes nothing. The commands are stand-ins, and
# the variables are those of a job of Torque 6.1.3. pbs_standin.bats has the cases for its library.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/common

setup() {
    local name torque=$BATS_TEST_TMPDIR/torque
    export HOME=$BATS_TEST_TMPDIR/home PBS_CONF_FILE=/nowhere PBS_EXEC='' SGE_ROOT=/nowhere
    calls=$BATS_TEST_TMPDIR/calls
    mkdir "$HOME" "$torque" "$BATS_TEST_TMPDIR/links"
    cd "$HOME" || return
    for name in qsub qstat qmgr pbsnodes qchkpt ssh rsh pbs_tmrsh; do
        printf '#!/bin/sh\necho %s "$@" | tee -a %s\n' "$name" "$calls" >"$torque/$name"
        chmod +x "$torque/$name"
        [[ $name == qchkpt ]] || ln -s "$torque/$name" "$BATS_TEST_TMPDIR/links"
    done
    export PATH=$BATS_TEST_TMPDIR/links:$PATH
    printf '%s\n' n1 n2 >"$BATS_TEST_TMPDIR/7.head"
    job=(PBS_JOBID=7.head PBS_JOBCOOKIE=0123 PBS_NODENUM=0 PBS_TASKNUM=1 PBS_NUM_NODES=2 PBS_NUM_PPN=1
        PBS_VERSION=TORQUE-6.1.3 "PBS_NODEFILE=$BATS_TEST_TMPDIR/7.head")
    echo 'touch ran' >"$BATS_TEST_TMPDIR/tasks"
}

# refuses STATUS COMMAND...
refuses() {
    run "-$1" env "${@:2}"
    assert_contains "$output" "Torque is not supported"
    [[ ! -e $calls ]] || fail "it ran $(<"$calls")"
    assert_equal "$(find "$HOME" -type f)" ""
}

@test "in a job, run, farm and doctor say so and start nothing, whatever became of PBS_VERSION" {
    for version in TORQUE-6.1.3 6.1.3; do
        job+=("PBS_VERSION=$version")
        refuses 125 "${job[@]}" qtether run touch ran
        refuses 125 "${job[@]}" qtether farm --joblog log "$BATS_TEST_TMPDIR/tasks"
        refuses 1 "${job[@]}" qtether doctor
        refuses 1 "${job[@]}" qtether doctor --here
    done
}

@test "outside a job, so do install, farm --submit and doctor" {
    refuses 125 qtether install pbs
    refuses 125 qtether farm --submit "$BATS_TEST_TMPDIR/tasks"
    refuses 125 qtether farm --submit --scheduler pbs "$BATS_TEST_TMPDIR/tasks"
    refuses 1 qtether doctor --job
}

@test "wrap leaves the command's variables and status as they are" {
    run -7 --separate-stderr env "${job[@]}" qtether wrap sh -c 'env | sort; exit 7'
    assert_equal "$output" "$(env "${job[@]}" sh -c 'env | sort')"
    assert_contains "$stderr" "Torque is not supported"
}

@test "the shims run the real commands, and say nothing" {
    for name in ssh rsh pbs_tmrsh; do
        run -0 env "${job[@]}" "$SHIMS/$name" n2 -n hostname
        assert_equal "$output" "$name n2 -n hostname"
    done
    run -0 env "${job[@]}" qtether-rsh n2 hostname
    assert_equal "$output" "ssh n2 hostname"
    run -0 "$SHIMS/qsub" -l nodes=2:ppn=2 <<<'mpirun a.out'
    assert_equal "$output" "qsub -l nodes=2:ppn=2"
}

@test "qtether qsub warns, asks nothing and submits the job as it is" {
    run -0 qtether qsub -l nodes=2:ppn=2 <<<'mpirun a.out'
    assert_contains "${lines[0]}" "qtether: warning: Torque is not supported"
    assert_equal "$(<"$calls")" "qsub -l nodes=2:ppn=2"
}

@test "local hosts still work inside a job" {
    run -0 env "${job[@]}" qtether run --local-hosts 2 printenv QTETHER_HOST
    assert_equal "$(sort <<<"$output")" $'local1\nlocal2'
}
