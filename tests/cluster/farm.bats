#!/usr/bin/env bats
# qtether farm inside a job of a real Grid Engine.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/gridengine
load farm

setup_file() {
    LAB_SLOTS=2 ge_start 8 || return 0
    gelab pe tether "\$round_robin"
    lab_on head qtether install gridengine --pe tether
    gelab sync
}

teardown_file() { ge_stop; }

setup() {
    need_lab
    enter_directory
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED-}${BATS_TEST_SKIPPED-} ]] || { cat err && ge qdel -u alice; } || true
}

# start PE SLOTS HOSTS <SCRIPT: a job on these hosts, whose script runs in the test's directory.
start() {
    job=$({ printf '#!/bin/bash\ncd %s\nexec >out 2>err\n' "$dir" && cat; } |
        ge_submit -pe "$1" "$2" -l "hostname=$3")
}

@test "10,000 tasks each succeed once, on every host, inside the job's accounting" {
    # No host runs ahead before the last is there.
    {
        repeat 16 'touch up.$QTETHER_HOST; until set -- up.*; [ $# = 8 ]; do sleep 0.2; done; echo $QTETHER_TASK_ID'
        repeat 9984 'printenv QTETHER_TASK_ID'
    } >tasks
    start tether 16 '*' <<<'qtether farm --journal journal tasks'
    ge_wait "$job" 300
    assert_equal "$job_status" 0
    assert_each_once out 10000
    assert_each_once <(journal 'select(.event == "task") | .id') 10000
    assert_equal "$(journal 'select(.event == "task") | .host' | sort -u | paste -sd' ')" 'n1 n2 n3 n4 n5 n6 n7 n8'
    assert_one_task_a_host "$job"
    assert_equal "$(ge_acct "$job" | awk '$2 != "script" && $5 > 0.1' | wc -l | awk '{ print ($1 >= 7) }')" 1
    assert_no_processes
}

@test "without hooks, a resume after kill -9 loses no task, also when a host is lost" {
    { repeat 100 'printenv QTETHER_TASK_ID' && repeat 100 "$GATE; echo \$QTETHER_TASK_ID"; } >tasks
    # With --halt none is sent ahead, so no task that waits can take a slot before a quick one.
    start rr 6 'n1|n2|n3' <<'END'
hostname >master
qtether farm --halt 1 --journal journal tasks &
until [[ -e kill ]]; do sleep 0.1; done
kill -KILL $!
wait
qtether farm --journal journal --resume tasks
END
    await 120 awk '/succeeded/ { n++ } END { exit n != 100 }' journal
    await 60 has_slots 6 6
    touch kill
    await 60 awk '/"start"/ { n++ } n == 2 && /"busy":6/ { found = 1 } END { exit !found }' journal
    slave=$(printf 'n%s\n' 1 2 3 | grep -vxFf master | head -1)
    kill -KILL "$(pids_of "$slave" agent)"
    await 60 says "^qtether: $slave: agent-died"
    touch go
    ge_wait "$job"
    assert_equal "$job_status" 0
    assert_each_once out 200
    says ': 100 succeeded, 100 done before'
    says 'lost hosts cut short 2 attempts'
    assert_no_processes
}

@test "a host that fails every task at once is set aside and named, and with a retry its tasks succeed elsewhere" {
    # Only n2 lacks the program. The others end nothing until it has had its chance to swallow every task.
    # They are then slow enough for its trials to be over before the tasks are.
    printf '%s\n' '#!/bin/sh' 'until [ "$(grep -c "status 127 on n2" err)" -ge 5 ]; do sleep 0.2; done' \
        'grep -q "is set aside" err || sleep 0.2' \
        'echo $QTETHER_TASK_ID' >program
    for host in n1 n3; do lab_on "$host" install -m 755 "$dir/program" /tmp/uneven; done
    repeat 200 /tmp/uneven >tasks
    start tether 6 'n1|n2|n3' <<<'qtether farm --retries 1 --journal journal tasks'
    ge_wait "$job"
    assert_equal "$job_status" 0
    assert_each_once out 200
    says '^qtether: n2 is set aside: it failed [0-9]+ tasks in a row at once'
    assert_matches "$(<err)" ': 200 succeeded.qtether: set aside: n2$'
    assert_equal "$(journal 'select(.outcome == "failed") | .host' | sort -u)" n2
    (($(journal 'select(.outcome == "failed")' | wc -l) < 40))
}

@test "the script's soft limits and TMPDIR reach tasks on every host, and an array task keeps to its own journal" {
    repeat 2 'echo $(ulimit -Ss) $TMPDIR; touch $QTETHER_HOST; until [ -e n1 -a -e n2 ]; do sleep 0.2; done' >tasks
    start tether 2 'n1|n2' <<<'ulimit -Ss 5000; TMPDIR=$PWD qtether farm tasks'
    ge_wait "$job"
    assert_equal "$job_status $(uniq -c out | xargs)" "0 2 5000 $dir"

    job=$(ge_submit -t 1-2 -tc 1 <<END
#!/bin/bash
cd $dir
qtether farm --journal journal --resume - <<<'echo \$SGE_TASK_ID >>ran' 2>>err
echo \$? >>statuses
END
    )
    await 120 has_lines statuses 2
    assert_equal "$(xargs <statuses), $(<ran)" '0 125, 1'
    says 'by array task 1, and this is array task 2'
}

@test "a hung file system is named, for a task's files, its program and its output" {
    for host in n4 n5 n6; do hang_filesystem "$host" /tmp/hung; done
    lab_on n6 -u alice ln -s /tmp/hung /tmp/logs
    lab_on n4 -u alice ln -s /tmp/hung/program /tmp/program
    lab_on n5 -u alice sh -c 'printf "#!/bin/sh\ncat /tmp/hung/data\n" >/tmp/program; chmod +x /tmp/program'
    repeat 4 /tmp/program >tasks
    start tether 3 'n4|n5|n6' <<<'qtether farm --stall 1s -o /tmp/logs/%t tasks'
    for host in n4 n5 n6; do
        await 90 says "^  $host: 1 of 1 tasks stuck on FUSE: .* task [1-3] began .* ago: /tmp/program"
    done
    says '^  n5: .* FUSE: cat \(pid'
    says '; 1 waiting, 3 running'
    ge qdel "$job"
    assert_no_processes
}

@test "a host under memory pressure gets no new task until that has passed" {
    printf 'some avg10=%s avg60=0.00 avg300=0.00 total=1\n' 55.00 >pressure
    printf 'MemTotal: 8000000 kB\nMemAvailable: %s kB\n' 100000 >meminfo
    lab_on n2 sh -c 'mount -t tmpfs none /proc/pressure && ln -s "$0" /proc/pressure/memory' "$dir/pressure" ||
        skip "this kernel does not report pressure"
    lab_on n3 mount --bind "$dir/meminfo" /proc/meminfo
    repeat 6 "echo \$QTETHER_HOST >>began; $GATE" >tasks
    start tether 3 'n1|n2|n3' <<<'qtether farm --journal journal tasks'
    await 90 says 'n2 gets no new tasks .*: processes waited for memory for 55% of the last 10 s'
    await 60 says 'n3 gets no new tasks .*: 97 of 7812 MiB are available, and 390 are wanted'
    await 60 test -s began
    assert_equal "$(<began)" n1
    printf 'some avg10=%s avg60=0.00 avg300=0.00 total=1\n' 0.00 >pressure
    printf 'MemTotal: 8000000 kB\nMemAvailable: %s kB\n' 4000000 >meminfo
    await 60 has_slots 3 3
    says 'n3 takes tasks again'
    touch go
    ge_wait "$job"
    assert_equal "$job_status" 0
}

@test "a host that lacks the directory is set aside, and a full disk loses no task" {
    lab_on n7 mount -t tmpfs -o size=8k,mode=1777 none /mnt
    lab_on n7 -u alice mkdir /mnt/work
    {
        echo "until [ -e $dir/seen ]; do sleep 0.1; done; echo 1"
        repeat 298 'printenv QTETHER_TASK_ID'
        echo "until grep -q 'No space left' $dir/err; do sleep 0.1; done; echo 300"
    } >tasks
    job=$(ge_submit -pe tether 2 -masterq all.q@n7 -l 'hostname=n7|n8' <<END
#!/bin/bash
cd /mnt/work
exec >$dir/out 2>$dir/err
qtether farm --journal journal $dir/tasks
echo "status \$?" >&2
until [[ -e $dir/go ]]; do sleep 0.1; done
qtether farm --journal journal --resume $dir/tasks
cp journal $dir
END
    )
    await 120 says '^qtether: n8: cwd-missing: cannot enter /mnt/work'
    touch seen
    await 120 says '^status 125'
    says 'write to the journal journal: No space left on device; no more tasks are started'
    lab_on n7 mount -o remount,size=1m /mnt
    touch go
    ge_wait "$job"
    assert_equal "$job_status" 0
    assert_each_once <(sort -u out) 300
    assert_each_once <(journal 'select(.outcome == "succeeded") | .id') 300
}

@test "a task that states its resources is bound to the cores of its slots" {
    local two
    two=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')
    [[ $two == *,* ]] || skip "needs two CPUs"
    printf '%s\n' '#!/bin/sh' 'touch up.$QTETHER_TASK_ID; until [ -e up.1 ] && [ -e up.2 ]; do sleep 0.1; done' \
        'echo $QTETHER_CPUS_PER_TASK@$(python3 -c "import os; print(*sorted(os.sched_getaffinity(0)), sep=chr(44))")' >show
    printf '{"command": "sh show", "cpus": %d, "priority": %d}\n' 1 1 1 1 2 0 >tasks.jsonl
    # Without hooks, the master host's agent has the CPUs of its first client.
    start rr 2 n1 <<<"taskset -c $two qtether farm tasks.jsonl"
    ge_wait "$job" 120
    assert_equal "$job_status" 0
    assert_equal "$(sort out)" "$(printf '%s\n' "1@${two%,*}" "1@${two#*,}" "2@$two" | sort)"
}
