#!/usr/bin/env bats
# How qtether why tells each way in which a job ends, on a real Grid Engine.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load ../lab/syslog

setup_file() {
    LAB_SLOTS=8 ge_start 2 || return 0
    gelab pe tether "\$round_robin"
    lab_on head qtether install gridengine --pe tether
    start_syslog n1
    export ALICE=$LAB_DIR/home/alice
    "$LAB_TOOLS/../mpi/build" "$ALICE/mpi"
    # Each process is within the limit, and all together are not.
    echo 'for i in 1 2 3 4 5; do python3 -c "import time; m = bytearray(100 << 20); time.sleep(600)" & done; wait' >"$ALICE/hog"
}

teardown_file() { ge_stop; }
setup() { need_lab; }

teardown() {
    [[ -z ${LAB_OBSTACLE-} ]] || return 0
    ge qdel -u alice &>/dev/null || true
    assert_no_processes
}

submit() { ge_submit -pe "${PE:-tether}" 2 -masterq all.q@n1 "$@"; }
why() { lab_on head -u alice qtether why "$@"; }
says() { assert_matches "$(why "$1" | head -n 1)" "^Job $1 $2"; }

# assert_ending JOB KIND EXTENDED_REGEX: once it has ended, for what follows "Job JOB ".
assert_ending() {
    ge_wait "$1"
    says "$1" "$3"
    assert_equal "$(why --json "$1" | jq -r '.jobs[0].verdict.kind')" "$2"
    assert_equal "$(grep -c "event=job-end job=$1 " "$LAB_DIR/syslog")" 1
}

@test "a job that succeeds leaves a short record and a line in syslog, and nothing on its stderr" {
    job=$(submit <<<'qtether run true')
    assert_ending "$job" succeeded 'succeeded after .*; linking 2 hosts took [0-9.]+ m?s\.$'
    assert_equal "$job_err" ''
    assert_equal "$(lab_on head -u alice qtether steps --json "$job" | jq -c '.steps | map([.status, .hosts])')" '[[0,"n[1-2]"]]'
    assert_equal "$(cd "$ALICE/.local/state/qtether" && echo "$job".*)" "$job.qtjob"
    assert_matches "$(grep "job=$job " "$LAB_DIR/syslog")" \
        'uid=42001 scheduler=gridengine pe=tether verdict=succeeded .* hosts=2 link_ms=[0-9]+ links=n1>n2'
}

@test "a time limit is named with its value, also on the job's stderr, with hooks and without" {
    hooked=$(submit -l h_rt=8 <<<'qtether run sleep 600')
    plain=$(PE=rr submit -l h_rt=8 <<<'qtether run sleep 600')
    assert_ending "$hooked" time-limit 'was killed at its time limit \(h_rt=8\) after .*, while step 1 \(sleep 600\) ran'
    assert_contains "$job_err" "qtether: job $hooked was killed at its time limit (h_rt=8)"
    ge_wait "$plain"
    says "$plain" 'was killed at its time limit \(h_rt=8\)'
}

@test "a limit on CPU time is named with its value, the rank and the host" {
    job=$(submit -l h_cpu=2 <<<'qtether run -w n2 sh -c "while :; do :; done"')
    ge_wait "$job"
    says "$job" '.*(rank 0 on n2: .*the limit is 2 s \(h_cpu|CPU .*\(h_cpu=2\) on n2)'
}

@test "a memory limit is named with the host, the rank and the peak, and no host is blamed" {
    hosts=(n1 n2) allowed=200
    ! is_ocs || hosts=(n1) allowed=400 # it adds a share for the script, and limits no slave's sum
    for host in "${hosts[@]}"; do
        job=$(submit -l h_vmem=200M <<<"qtether run -w $host bash hog")
        assert_ending "$job" out-of-memory \
            "was killed at its memory limit \(h_vmem=200M\) on $host after .*: its peak was [0-9.]+ MiB, with $allowed.0 MiB allowed"
        assert_contains "$job_err" "qtether: job $job was killed at its memory limit (h_vmem=200M) on $host"
        refute_contains "$(grep "event=job-end job=$job " "$LAB_DIR/syslog")" agent-died
    done
}

@test "a deleted job says by whom" {
    job=$(submit <<<'qtether run sh -c "echo begun; sleep 600"')
    await 60 ge_printed "$job" begun
    ge qdel "$job"
    assert_ending "$job" deleted 'was deleted by root after '
    assert_matches "$job_err" "qtether: job $job was deleted"
}

@test "the first rank to fail is told apart from those that followed" {
    job=$(submit <<<'qtether run true; qtether run --kill-on-fail sh -c "[ \$QTETHER_RANK = 0 ] || kill -SEGV \$\$; sleep 600"')
    assert_ending "$job" failed 'failed: step 2 \(sh -c .*\): rank 1 on n2: killed by signal 11 '
    refute_contains "$(why "$job" | head -n 1)" 'rank 0'
}

@test "MPI_Abort is told with its rank and code" {
    mpicc.mpich -o "$ALICE/collectives" "$LAB_TOOLS/../mpi/collectives.c"
    chmod 755 "$ALICE/collectives"
    job=$(submit <<<'qtether run ./collectives abort 1')
    assert_ending "$job" failed 'failed: step 1 .*: rank 1 on n2: .*MPI_Abort.* 17'
}

@test "dropped SYNs are connect-timeout however short launch.timeout is" {
    job=$(
        PE=rr submit <<'JOB'
echo begun
until [ -e dropping ]; do sleep 0.1; done
echo 'launch = { timeout = "3s"; };' >short.conf
QTETHER_CONFIG=$PWD/short.conf qtether run -w n2 true
JOB
    )
    await 60 ge_printed "$job" begun
    lab_fault n2 input 'ip saddr 10.77.0.1 tcp dport 6445 drop'
    touch "$ALICE/dropping"
    ge_wait "$job"
    lab_heal
    says "$job" 'failed: .*connect-timeout: no answer to SYN'
}

@test "a script's own exit status is told" {
    job=$(submit <<<'qtether run true; exit 3')
    assert_ending "$job" failed 'failed: its script exited with status 3 '
}

@test "a farm's failed task is named with its line, host, status and last words" {
    job=$(submit <<<'printf "%s\n" true "# a note" "echo no such grid >&2; exit 4" | qtether farm -')
    assert_ending "$job" failed 'failed: task 2 \(line 3\) exited with status 4 on n[12]: '
    assert_contains "$(why "$job")" 'stderr: no such grid'
}

@test "a job that waits gets the scheduler's reason and the check of its request" {
    job=$(ge_submit -pe tether 200 <<<true)
    says "$job" 'is waiting: .*slots'
    assert_contains "$(why "$job")" 'check of its request: -pe tether 200 is more than the 16 slots'
    job=$(submit -h <<<true)
    says "$job" 'is waiting: it is held'
}

@test "a task of an array job that was deleted is not said to wait with the others" {
    job=$(submit -h -t 1-7:2 <<<true)
    ge qdel "$job.3"
    says "$job.5" 'is waiting: it is held'
    says "$job.3" 'was deleted by root'
}

@test "a soft limit is named only if the job has died of it" {
    died=$(submit -l s_rt=4,h_rt=600 <<<'qtether run true; sleep 600')
    lived=$(submit -l s_cpu=1 <<<'qtether run true; trap : XCPU; while [ ! -e rest ]; do :; done; while :; do sleep 1; done')
    assert_ending "$died" time-limit 'was killed at its time limit \(s_rt=4\)'
    await 90 grep -q "job $lived.* exceeds job .*soft limit" "$LAB_DIR/spool/execd/n1/messages"
    touch "$ALICE/rest"
    ge qdel "$lived"
    assert_ending "$lived" deleted 'was deleted by root'
}

@test "a job that hangs says which step waits for slots, and for whom a barrier waits" {
    job=$(
        submit <<'JOB'
export LD_LIBRARY_PATH=$HOME/mpi/lib
qtether run sh -c 'echo begun; [ $QTETHER_RANK = 0 ] || sleep 600; exec mpi/hello.mpich' &
until grep -q begun "$SGE_STDOUT_PATH"; do sleep 0.1; done
qtether run hostname
JOB
    )
    await 90 says "$job" 'is running: step 1 .* waits for rank 1 on n2.*barrier.*step 2 \(hostname\) waits for .*slots'
}

@test "root sees any job from any host without its home directory, and another user does not" {
    job=$(submit <<<'qtether-rsh n2 true; qtether run sh -c "echo begun; sleep 600"')
    await 60 ge_printed "$job" begun
    for host in head n1 n2; do
        run -0 lab_on "$host" unshare -m sh -c 'mount -t tmpfs none "$0" && qtether status --json "$1"' \
            "$LAB_DIR/home" "$job"
        assert_equal "$(jq -c '[.uid, .steps[0].ranks, [.hosts[].state]]' <<<"$output")" '[42001,2,["up","up"]]'
        run -125 lab_on "$host" -u bob qtether status "$job"
        refute_contains "$output" sleep
    done
}
