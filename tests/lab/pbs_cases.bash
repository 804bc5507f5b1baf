# What must hold on a real OpenPBS and on the stand-in alike. Load it after either's helpers.
# shellcheck disable=SC2154 # job_out and job_err

# Four hosts or more. With a fan-out of 2, agents start agents.
case_launches() {
    pbs_job <<'JOB'
echo 'link = { fanout = 2; };' >"$HOME/narrow.conf"
export QTETHER_CONFIG=$HOME/narrow.conf MINE=$'two\nlines'
qtether run -n 6 -w n1,n2,n3,n4 --rule round_robin -l hostname | sort | paste -sd' '
qtether run -n 6 -w n1,n2,n3,n4 --rule fill_up -l hostname | sort | paste -sd' '
qtether-rsh n2 'echo out; echo err >&2; exit 7'
echo "status $?"
qtether-rsh n3 'kill -SEGV $$'
echo "signal $?"
head -c 3M /dev/urandom >random
qtether-rsh n4 cat <random | cmp - random && echo intact
qtether-rsh n2 'echo "$USER $MINE"; [ "$PBS_TASKNUM" != 1 ] && qtether-rsh n3 hostname'
qtether-rsh n2 'trap "echo caught; exit 3" USR1; touch "$HOME/$PBS_JOBID.ready"; while :; do sleep 0.1; done' 2>/dev/null &
await_file ready
kill -USR1 $!
wait $!
echo "relayed $?"
printf '%s\n' n2 n3 | while read -r host; do
    qtether wrap pbs_tmrsh "$host" -l alice printf '%s|' 'a  b' '$HOME' "$host"
done
echo
qtether-rsh n9 true 2>&1 | head -n 1
JOB
    assert_equal "$job_out" "0: n1 1: n2 2: n3 3: n4 4: n1 5: n2
0: n1 1: n1 2: n2 3: n2 4: n3 5: n4
out
status 7
signal 139
intact
alice two
lines
n3
caught
relayed 3
a  b|\$HOME|n2|a  b|\$HOME|n3|
qtether: n9: host-not-granted: the host is not in this job, which was granted $(lab_hosts | grep '^n' | paste -sd, | sed 's/,/, /g')"
    assert_contains "$job_err" err
    assert_no_processes
}

sleepers_number() {
    (($(lab_processes | grep -cE '[0-9] +sleep 600$') == $1))
}

case_nothing_is_left_after_qdel() {
    job_id=$(
        pbs_submit <<'JOB'
for host in n1 n2; do
    qtether-rsh $host 'setsid -f env -i /bin/sh -c "trap \"\" TERM HUP; sleep 600; :" </dev/null >/dev/null 2>&1'
done
qtether-rsh n3 'setsid sleep 600 & echo running; sleep 600'
JOB
    )
    await 60 pbs_printed "$job_id" running
    await 30 sleepers_number 4
    pbs_delete "$job_id"
    pbs_wait "$job_id"
    assert_no_processes
}

case_a_killed_agent_is_named_and_swept_up_after() {
    pbs_job <<'JOB'
qtether-rsh n2 'setsid -f sleep 600 </dev/null >/dev/null 2>&1; echo $PPID' >agent
qtether-rsh n2 "kill -KILL $(<agent); sleep 600"
echo "status $?"
qtether-rsh n3 hostname
JOB
    assert_equal "$job_out" $'status 255\nn3'
    assert_matches "$job_err" "qtether: n2: agent-died: .*status 137"
    assert_no_processes
}

# Five hosts or more: n2's MoM is killed, n3's is stopped and n4 is cut off. Leaves job_id running,
# with each launch's stderr in $JOB_HOME/JOB.HOST, and named_after set to the seconds that it took.
# The job ends once the three launches have. SETTINGS are the job's.
# shellcheck disable=SC2034
start_faulty_job() {
    local began
    echo "$1" >"$JOB_HOME/faults.conf"
    job_id=$(
        pbs_submit <<'JOB'
export QTETHER_CONFIG=$HOME/faults.conf
qtether-rsh n1 echo begun
await_file broken
for host in n2 n3 n4; do
    { qtether-rsh $host hostname; echo "$host ended $?"; } 2>"$HOME/$PBS_JOBID.$host" &
done
await_file named
qtether run -w n1,n5 --per-host 1 hostname | sort | paste -sd' '
wait
JOB
    )
    await 300 pbs_printed "$job_id" begun
    kill -KILL "$(mom_pid n2)"
    kill -STOP "$(mom_pid n3)"
    cut_off n4
    began=$SECONDS
    touch "$JOB_HOME/$job_id.broken"
    await 60 pbs_printed "$job_id" '^qtether: n2: connect-refused: .*pbs_mom on 10.77.0.2:15002' n2
    await 60 pbs_printed "$job_id" '^qtether: n3: daemon-stalled: pbs_mom accepted .* did not answer' n3
    await 60 pbs_printed "$job_id" '^qtether: n4: connect-timeout: no answer to SYN from pbs_mom' n4
    named_after=$((SECONDS - began))
    touch "$JOB_HOME/$job_id.named"
    await 60 pbs_printed "$job_id" '^n1 n5$'
}

cut_off() {
    lab_fault "$1" input iifname eth0 drop
    lab_fault "$1" output oifname eth0 drop
}

# A restarted OpenPBS MoM often connects a task's output to port 0, and so can start no task.
restarted_mom_has_answered() {
    pbs_printed "$job_id" '^n2 ended 0' || pbs_printed "$job_id" 'n2: callback-blocked: .*15010' n2
}

case_launches_go_through_once_the_faults_pass() {
    start_faulty_job ''
    mom_restart n2
    kill -CONT "$(mom_pid n3)"
    mend n4
    await 90 pbs_printed "$job_id" '^n3 ended 0'
    await 90 pbs_printed "$job_id" '^n4 ended 0'
    await 90 restarted_mom_has_answered
    pbs_printed "$job_id" '^n2 ended 0' || pbs_delete "$job_id"
    pbs_wait "$job_id"
    assert_no_processes
}

mend() {
    lab_heal "$1"
}

# The job has two chunks of ncpus=4:mpiprocs=2, on n1 and n2. Arguments are for pbs_job.
case_ranks_divide_the_cpus_of_their_chunks() {
    pbs_job "$@" <<'JOB'
for options in '-n 4 -c 2' '' '-c 2' '-c 3' '-n 5' '-n 3 -c 3'; do
    qtether run $options printenv QTETHER_HOST | sort | paste -sd' '
done
JOB
    assert_equal "$job_out" $'n1 n1 n2 n2\nn1 n1 n2 n2\nn1 n1 n2 n2\nn1 n2'
    assert_contains "$job_err" "asked for 5 ranks, but the job was granted 4 slots on 2 hosts (n[1-2]: 2 each) with 8 CPUs"
    assert_contains "$job_err" "asked for 3 ranks of 3 slots, but"
}

# The server's name has 63 bytes or more.
case_a_long_job_id_is_whole() {
    pbs_job "$@" <<'JOB'
qtether run -w n2 -o 'rank.%j.%r' printenv PBS_JOBID && cat "rank.$PBS_JOBID.0"
qtether status --json "$PBS_JOBID" | jq -r .job
JOB
    ((${#job_id} > 64))
    assert_equal "$job_out" "$job_id"$'\n'"$job_id"
}
