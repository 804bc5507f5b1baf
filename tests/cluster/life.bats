#!/usr/bin/env bats
# Suspension, warnings, killed agents and hosts in trouble, on a real Grid Engine. The transport is
# builtin, under which the loss of any real qrsh would kill the job.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine

setup_file() {
    ge_start 4 || return 0
    gelab pe tether "\$round_robin"
    lab_on head qtether install gridengine --pe tether
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
    mkdir -m 777 "$LAB_DIR/test$BATS_TEST_NUMBER"
    cd "$LAB_DIR/test$BATS_TEST_NUMBER" || return
}

teardown() {
    [[ -n ${LAB_OBSTACLE-} || -n ${BATS_TEST_COMPLETED-} ]] || ge qdel -u '*' || true
    [[ -z ${cgroup-} ]] || await 60 rmdir "$cgroup"
}

# start_job SETTINGS QSUB_ARGS...: a job on four hosts that runs what in_job gives it. Sets job, and
# hosts with the master first.
start_job() {
    echo "$1" >settings
    job=$(ge_submit -pe "${PE:-tether}" 4 -v "here=$PWD,QTETHER_CONFIG=$PWD/settings" "${@:2}" <<'END'
#!/bin/bash
trap 'echo warned' USR1 USR2
cd "$here"
awk '{ print $1 }' "$PE_HOSTFILE" >hosts.tmp
mv hosts.tmp hosts
until [[ -e end ]]; do
    if [[ -e command ]]; then
        mv command running
        bash running >out 2>&1
        echo $? >status.tmp
        mv status.tmp status
    fi
    sleep 0.05
done
END
    )
    await 120 test -e hosts
    mapfile -t hosts <hosts
}

# in_job COMMAND: sets status and output.
in_job() {
    rm -f status
    echo "$1" >command.tmp
    mv command.tmp command
    await 120 test -e status
    status=$(<status) output=$(<out)
    echo "$1: $status: $output"
}

finish_job() {
    touch end
    ge_wait "$job"
    assert_equal "$job_status" 0
    assert_one_task_a_host "$job"
    assert_no_processes
}

# pid_on HOST PATTERN: the machine's pid of the process whose command line matches.
pid_on() {
    lab_processes "$1" | awk -v pattern="$2" '$4 " " $5 ~ pattern { print $3 }' | grep .
}

# sleepers_are STATE: the "sleep 777" on every host is.
sleepers_are() {
    local host
    for host in "${hosts[@]}"; do
        grep -q "^State:.$1" "/proc/$(pid_on "$host" '^sleep 777')/status" || return
    done
}

assert_serves() {
    in_job "qrsh -inherit $1 echo alive"
    assert_equal "$status ${output##*$'\n'}" "0 alive"
}

suspend_and_continue() {
    start_job 'link = { fanout = 2; heartbeat = "300ms"; silence = "6s"; timeout = "1s"; };'
    in_job 'for h in $(<hosts); do
        { qtether wrap qrsh -inherit -nostdin -cwd $h "setsid sleep 777 & until [ -e go ]; do sleep 0.1; done; kill \$!"; echo $? >done.$h; } &>log.$h &
    done'
    await 60 sleepers_are S
    ge qmod -sj "$job"
    await 60 sleepers_are T
    touch go
    sleep 9
    sleepers_are T
    assert_equal "$(echo done.*)" 'done.*'
    ge qmod -usj "$job"
    for host in "${hosts[@]}"; do await 60 grep -qx 0 "done.$host"; done
    assert_equal "$(cat log.*)" ""
}

@test "qmod -sj stops the tasks on all hosts, past every time-out, and -usj continues them" {
    suspend_and_continue
    finish_job
}

@test "so it does without the hooks, where the leader is stopped too" {
    PE=rr suspend_and_continue
    finish_job
}

@test "the warnings of -notify end no agent" {
    ge qconf -mattr queue notify 00:00:02 all.q
    start_job '' -notify
    for host in "${hosts[@]}"; do assert_serves "$host"; done
    ge qmod -sj "$job"
    await 60 ge_printed "$job" warned
    for host in "${hosts[@]}"; do
        mapfile -t pids < <(pid_on "$host" '/qtether-(keeper|agent|leader) ')
        kill -USR1 "${pids[@]}"
        kill -USR2 "${pids[@]}"
    done
    ge qmod -usj "$job"
    for host in "${hosts[@]}"; do assert_serves "$host"; done
    finish_job
}

@test "the job survives a killed inner agent, and then a killed leader" {
    start_job 'link = { fanout = 2; }; launch = { ahead = false; };'
    for host in "${hosts[@]}"; do assert_serves "$host"; done
    pid_on "${hosts[1]}" '/qrsh -inherit'
    kill -KILL "$(pid_on "${hosts[1]}" '/qtether-agent ')"
    in_job "qrsh -inherit ${hosts[1]} true"
    assert_equal "$status" 255
    assert_contains "$output" "${hosts[1]}: agent-died: its agent was killed by signal 9"
    assert_serves "${hosts[3]}"

    in_job "{ qrsh -inherit ${hosts[3]} 'setsid sleep 777 & while echo more; do sleep 0.01; done'; echo \$? >done; } >stream 2>err &"
    await 60 test -s stream
    kill -KILL "$(pid_on "${hosts[0]}" '/qtether-leader ')"
    await 60 grep -qx 255 "done"
    assert_contains "$(<err)" "${hosts[0]}: agent-died: the job's leader"
    assert_no_processes "${hosts[@]:1}"
    assert_serves "${hosts[0]}"
    finish_job
}

@test "a task on a hung file system holds up no other task and no heartbeat" {
    start_job 'link = { heartbeat = "300ms"; silence = "6s"; timeout = "1s"; };'
    slave=${hosts[1]}
    # Nobody ever reads the device, so every use of the mount waits until it is closed.
    lab_on "$slave" bash -c 'mkdir /tmp/hung && exec 9<>/dev/fuse &&
        mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other hung /tmp/hung &&
        touch "$1/mounted" && for _ in {1..1200}; do [[ -e $1/unmount ]] || sleep 0.1; done' - "$PWD" 3>&- &
    await 30 test -e mounted
    in_job "{ qrsh -inherit -nostdin -wd /tmp/hung/directory $slave true; echo \$? >entered; } &>log.1 &
        { qrsh -inherit -nostdin -noshell $slave /tmp/hung/program; echo \$? >loaded; } &>log.2 &"
    sleep 9
    assert_serves "$slave"
    [[ ! -e entered && ! -e loaded ]]
    touch unmount
    await 60 test -s entered -a -s loaded
    assert_contains "$(<log.1)" "$slave: cwd-missing: cannot enter /tmp/hung/directory"
    assert_contains "$(<log.2)" "$slave: exec-failed: cannot run /tmp/hung/program"
    finish_job
}

@test "a full process table is reported as such, and the agent lives on" {
    start_job ''
    slave=${hosts[1]}
    in_job "qrsh -inherit $slave 'echo \$PPID'"
    agent=$output
    lab_on "$slave" -u alice prlimit --pid "$agent" --nproc=1:
    in_job "qrsh -inherit $slave true"
    assert_equal "$status" 255
    assert_matches "$output" "$slave: limit-reached: cannot start a process.*not started.*process table is full"
    lab_on "$slave" -u alice prlimit --pid "$agent" --nproc=4000:
    assert_serves "$slave"
    finish_job
}

@test "a task that is killed for memory is reported as such, and the agent lives on" {
    limit_memory 32M
    start_job ''
    slave=${hosts[1]}
    echo 'import os, time
while not os.path.exists("go"): time.sleep(0.05)
b"x" * (256 << 20)' >eat.py
    in_job "{ qrsh -inherit -nostdin -cwd $slave python3 eat.py; echo \$? >done; } &>log &"
    await 60 pid_on "$slave" '^python3 eat.py'
    pid_on "$slave" '^python3 eat.py' >"$cgroup/cgroup.procs"
    touch go
    await 60 test -s "done"
    assert_equal "$(<"done")" 137
    assert_matches "$(<log)" "$slave: out-of-memory: .*task: +started"
    assert_serves "$slave"
    finish_job
}
