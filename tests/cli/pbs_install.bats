#!/usr/bin/env bats
# qtether install pbs against a stand-in qmgr, and the hook that it imports.

load ../lab/common

setup() {
    need_commands python3
    standin=$BATS_TEST_DIRNAME/../lab/pbs-standin
    export PBS_EXEC=$standin PBS_HOME=$BATS_TEST_TMPDIR
    rsh=$QTETHER_PREFIX/bin/qtether-rsh
    nodefile=$PBS_HOME/aux/7.head
    mkdir "$PBS_HOME/aux"
    printf '%s\n' n1 n2 >"$nodefile"
}

state() {
    (cd "$PBS_HOME" && grep -r '' hook 2>/dev/null | sort && ls -d resource 2>/dev/null) || true
}

# hook [NAME=VALUE]...: the variables of a job after the installed hook has seen it.
hook() {
    python3 "$standin/run_hook.py" "$PBS_HOME/hook/script" "$nodefile" "$@"
}

@test "a dry run shows the changes and makes none" {
    run -0 qtether install pbs --dry-run
    assert_contains "$output" $'hook qtether: event\n  before: (absent)\n  after:  execjob_begin'
    assert_contains "$output" "4 changes planned and none made."
    assert_equal "$(grep -v '^list ' "$PBS_HOME/requests")" ""
}

@test "install can be repeated, mends a changed hook, and uninstall leaves nothing" {
    qtether install pbs
    installed=$(state)
    assert_contains "$installed" "hook/enabled:true"
    run -0 qtether install pbs
    assert_equal "$output" "Nothing to change."

    echo false >"$PBS_HOME/hook/enabled"
    echo '# an older version' >>"$PBS_HOME/hook/script"
    run -0 qtether install pbs
    assert_contains "$output" "2 changes made."
    assert_equal "$(state)" "$installed"

    qtether uninstall pbs
    assert_equal "$(state)" ""
    run -0 qtether uninstall pbs
    assert_equal "$output" "Nothing to change."
}

@test "a step that fails is undone with all before it" {
    for step in "create hook" import "set hook qtether event" "set hook qtether enabled" "create resource"; do
        echo "$step" >"$PBS_HOME/refuse"
        run -125 qtether install pbs
        assert_matches "$output" "refused for the test.*every change was undone"
        assert_equal "$(state)" ""
    done
    echo "delete hook" >"$PBS_HOME/refuse"
    qtether install pbs
    installed=$(state)
    run -125 qtether uninstall pbs
    assert_equal "$(state)" "$installed"
}

@test "another's hook of the same name is left alone" {
    "$standin/bin/qmgr" -c "create hook qtether enabled=true"
    echo 'import pbs' >"$PBS_HOME/hook/script"
    before=$(state)
    for verb in install uninstall; do
        run -125 qtether "$verb" pbs
        assert_contains "$output" "is not ours"
    done
    assert_equal "$(state)" "$before"
}

@test "a user who may not change hooks is told who may" {
    touch "$PBS_HOME/not-root"
    run -125 qtether install pbs
    assert_contains "$output" "only root on the PBS server's host"
}

@test "the hook routes the MPIs and gives Open MPI the job's node file" {
    qtether install pbs
    run -0 hook KEPT=1 "OMPI_MCA_orte_default_hostfile=$PBS_HOME/aux/6.head"
    for line in KEPT=1 OMPI_MCA_plm=rsh "OMPI_MCA_plm_rsh_agent=$rsh" HYDRA_LAUNCHER=rsh \
        "HYDRA_LAUNCHER_EXEC=$rsh" "OMPI_MCA_orte_default_hostfile=$nodefile"; do
        grep -qxF "$line" <<<"$output" || fail "no line $line in:" "$output"
    done
}

@test "the hook never overrides a user's choice" {
    qtether install pbs
    run -0 hook OMPI_MCA_plm_rsh_agent=ssh HYDRA_BOOTSTRAP=pbs
    assert_equal "$(grep -E '^(OMPI|HYDRA)' <<<"$output")" $'HYDRA_BOOTSTRAP=pbs\nOMPI_MCA_plm_rsh_agent=ssh'
    run -0 hook OMPI_MCA_plm=tm OMPI_MCA_orte_default_hostfile=/home/u/hosts
    assert_contains "$output" $'OMPI_MCA_orte_default_hostfile=/home/u/hosts\nOMPI_MCA_plm=tm\n'
}

@test "the hook and wrap set the same variables" {
    qtether install pbs
    mpi_variables() { grep -E '^(OMPI|PRTE|HYDRA|I_MPI)_' | sort; }
    for hosts in 'n1 n2' 'n1 n1'; do
        tr ' ' '\n' <<<"$hosts" >"$nodefile"
        for given in A=1 OMPI_MCA_plm=tm "OMPI_MCA_plm_rsh_agent=$rsh" PRTE_MCA_plm_ssh_agent=ssh \
            OMPI_MCA_orte_set_default_slots=cores OMPI_MCA_orte_default_hostfile={"$PBS_HOME/aux/6.head",/h}; do
            assert_equal "$(hook "$given" | mpi_variables)" "$(env -i "$given" PBS_JOBID=7.head PBS_JOBCOOKIE=1 \
                PBS_NODEFILE="$nodefile" "$QTETHER_PREFIX/bin/qtether" wrap env | mpi_variables)"
        done
    done
    refute_contains "$(hook)" default_slots
}

@test "a fault in the hook, or a host without qtether, leaves the job as it was" {
    qtether install pbs
    for part in event get_pbs_conf "event logmsg"; do
        BREAK=$part run -0 --separate-stderr hook KEPT=1
        assert_equal "$output" KEPT=1
    done
    sed -i "s|$rsh|/nowhere/qtether-rsh|g" "$PBS_HOME/hook/script"
    run -0 hook KEPT=1
    assert_equal "$(sort <<<"$output")" $'KEPT=1\nqtether: /nowhere/qtether-rsh is missing; job left as it is'
}
