#!/usr/bin/env bats
# From syslog alone, qtether why finds a fault that is hidden in a real Grid Engine's hosts.
# The benchmark "site" does the same with 100 jobs for each.
# shellcheck disable=SC2154

load ../lab/gridengine

setup_file() {
    LAB_SLOTS=10 ge_start 5 || return 0
    gelab pe tether "\$round_robin"
    lab_on head qtether install gridengine --pe tether
}

teardown_file() { ge_stop; }
setup() { need_lab; }

# assert_finding FAULT EXTENDED_REGEX: for the pattern's kind and host.
assert_finding() {
    "$LAB_TOOLS/hidden_fault" "$1" 20 >"$BATS_TEST_TMPDIR/syslog"
    cat "$BATS_TEST_TMPDIR/syslog"
    run -0 qtether why --json "$BATS_TEST_TMPDIR/syslog"
    assert_matches "$(jq -r '.pattern | "\(.kind) \(.host)"' <<<"$output")" "$2"
    assert_equal "$(jq -c '[.rates.jobs, .lines.damaged]' <<<"$output")" '[20,0]'
}

# The job has a copy of its spool, in which the shepherd is slow to note the script's process.
@test "a job without hooks has its line also if its script overtakes the shepherd" {
    "$LAB_TOOLS/hidden_fault" none 0
    job=$(ge_submit -pe rr 2 <<'END'
until [ -s "$SGE_JOB_SPOOL_DIR/job_pid" ]; do sleep 0.1; done
copy=$TMPDIR/active_jobs/$JOB_ID.1
mkdir -p "$copy" && cp "$SGE_JOB_SPOOL_DIR"/* "$copy" && mv "$copy/job_pid" "$copy/late"
(sleep 0.5; mv "$copy/late" "$copy/job_pid") &
SGE_JOB_SPOOL_DIR=$copy qtether run true
END
    )
    ge_wait "$job"
    assert_equal "$job_status" 0
    assert_contains "$(<"$LAB_DIR/syslog")" "event=job-linked job=$job "
}

@test "a site that is only busy has no pattern" { assert_finding none '^none null$'; }
@test "an execd that stalls now and then is named" { assert_finding stall '^host n3$'; }
@test "a host with a wrong MTU is named" { assert_finding mtu '^host n3$'; }
@test "loss on every link is put down to the network" { assert_finding loss '^network null$'; }
@test "a user who kills their own agents gets no host named" { assert_finding killer '^none null$'; }
