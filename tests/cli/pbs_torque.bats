#!/usr/bin/env bats
# What qtether does not do on Torque, with stand-ins for its commands. pbs_standin.bats has the
# cases for its library, and torque.bats those for a real one.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/common

setup() {
    local name torque=$BATS_TEST_TMPDIR/torque
    export HOME=$BATS_TEST_TMPDIR/home PBS_CONF_FILE=/nowhere PBS_EXEC='' SGE_ROOT=/nowhere
    calls=$BATS_TEST_TMPDIR/calls
    mkdir "$HOME" "$torque" "$BATS_TEST_TMPDIR/links"
    cd "$HOME" || return
    for name in qsub qstat qmgr pbsnodes qchkpt; do
        printf '#!/bin/sh\necho %s "$@" | tee -a %s\n' "$name" "$calls" >"$torque/$name"
        chmod +x "$torque/$name"
        [[ $name == qchkpt ]] || ln -s "$torque/$name" "$BATS_TEST_TMPDIR/links"
    done
    export PATH=$BATS_TEST_TMPDIR/links:$PATH
}

@test "install says that there is nothing to install, and asks nothing" {
    run -125 qtether install pbs
    assert_contains "$output" "Torque has no hooks"
    [[ ! -e $calls ]] || fail "it ran $(<"$calls")"
}

@test "doctor --job submits nothing" {
    run -1 qtether doctor --job
    assert_contains "$output" "run 'qtether doctor' inside a job of your own"
    refute_contains "$(<"$calls")" qsub
}

@test "the qsub shim submits the job as it is, and qtether qsub says so" {
    run -0 "$SHIMS/qsub" -l nodes=2:ppn=2 <<<'mpirun a.out'
    assert_equal "$output" "qsub -l nodes=2:ppn=2"
    rm "$calls"
    run -0 qtether qsub -l nodes=2:ppn=2 <<<'mpirun a.out'
    assert_contains "${lines[0]}" "qtether: warning: Torque has no hooks"
    assert_equal "$(<"$calls")" "qsub -l nodes=2:ppn=2"
}
