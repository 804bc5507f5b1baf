#!/usr/bin/env bats
# qtether install pbs against a stand-in qmgr, and what doctor says of its work.
# shellcheck disable=SC2030,SC2031,SC2154

load ../lab/pbs_server

setup() { standin_server; }

state() {
    (cd "$PBS_HOME" && grep -r '' hook 2>/dev/null | sort && ls -d resource 2>/dev/null) || true
}

set_hook() {
    "$PBS_EXEC/bin/qmgr" -c "set hook qtether $1"
}

# hook_findings [NAME=VALUE]...: doctor's, as "LEVEL TEXT".
hook_findings() {
    env "$@" qtether doctor --json | jq -r '.findings[] | select(.check == "hook") | .level + " " + .text'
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
    "$PBS_EXEC/bin/qmgr" -c "create hook qtether enabled=true"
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

@test "the site's first hook on its MoMs is refused unless forced, and an upgrade warns" {
    sed -i 's/enabled = true/enabled = false/' "$PBS_HOME/others"
    printf '%s\n' 'Hook limits' '    enabled = true' '    event = queuejob' '' >>"$PBS_HOME/others"
    run -125 qtether install pbs
    assert_contains "$output" "ours would be this site's first"
    assert_equal "$(state)" ""

    qtether install pbs --force
    installed=$(state)
    assert_contains "$(hook_findings)" "warning is this site's only one"
    printf '%s\n' '"""qtether'\''s PBS hook. An earlier version."""' >"$PBS_HOME/hook/script"
    run -0 qtether install pbs
    assert_contains "$output" "qtether: warning: with any hook"
    assert_equal "$(state)" "$installed"

    set_hook enabled=false
    run -125 qtether install pbs
    qtether uninstall pbs
    assert_equal "$(state)" ""
}

@test "doctor fails on each change to what was installed, and install mends it" {
    assert_matches "$(hook_findings)" "^warning is not installed"
    qtether install pbs
    installed=$(state)
    while IFS='|' read -r damage words; do
        (cd "$PBS_HOME" && eval "$damage")
        run -1 qtether doctor
        assert_contains "$(hook_findings)" "failure $words"
        qtether install pbs
        assert_equal "$(state)" "$installed"
        assert_equal "$(hook_findings)" "ok is installed"
    done <<'CASES'
set_hook enabled=false|has enabled = false
set_hook event=execjob_end|has event = execjob_end
set_hook event=execjob_begin,queuejob|has event = execjob_begin,queuejob
set_hook event=execjob_prologue; set_hook user=pbsuser|has user = pbsuser
set_hook fail_action=offline_vnodes|has fail_action = offline_vnodes
set_hook alarm=2|has alarm = 2
echo pass >>hook/script|has a script that was changed
: >hook/script|has a script that was changed
rm -r hook|was deleted
rm -r resource|has lost the resource qtether_hook
CASES
    echo 'import pbs' >"$PBS_HOME/hook/script"
    assert_contains "$(hook_findings)" "failure was overwritten"
}

@test "a site's order and longer alarm are kept, and a failed step brings back all of its values" {
    qtether install pbs
    set_hook order=7
    set_hook alarm=90
    assert_equal "$(qtether install pbs)" "Nothing to change."
    set_hook event=execjob_prologue
    set_hook user=pbsuser
    set_hook enabled=false
    before=$(state)
    echo 'set hook qtether enabled="true"' >"$PBS_HOME/refuse"
    run -125 qtether install pbs
    assert_contains "$output" "every change was undone"
    assert_equal "$(state)" "$before"
}

@test "a user's doctor claims only what it can see, which in a job is the hook's work" {
    qtether install pbs
    mapfile -t routed < <(hook)
    touch "$PBS_HOME/not-root"
    assert_matches "$(hook_findings)" "^note was installed; only root"
    job=(PBS_JOBID=7.head PBS_JOBCOOKIE=1 PBS_NODENUM=1 "PBS_NODEFILE=$nodefile")
    assert_matches "$(hook_findings "${job[@]}")" "^failure was installed, but this job lacks"
    assert_matches "$(hook_findings "${job[@]}" "${routed[@]}")" "^ok has set"
    assert_matches "$(hook_findings "${job[@]}" "${routed[@]}" OMPI_MCA_orte_default_hostfile=/no/aux/7.head)" \
        "^failure Open MPI will fail"
}
