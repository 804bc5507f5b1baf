#!/usr/bin/env bats
# What a rank inherits from its caller on Grid Engine, and what stays its host's.
# shellcheck disable=SC2016,SC2154

load run

setup_file() {
    ge_start 2 || return 0
    gelab pe hooked '$fill_up' job_is_first_task FALSE
    lab_on head qtether install gridengine --pe hooked
    ge qconf -mattr queue s_stack 8M all.q
    ge qconf -mattr queue h_stack 64M all.q
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
}

# Hosts have 4 slots and 2, and Grid Engine multiplies some limits by them.
@test "soft limits and a TMPDIR that the script changed reach every rank, and the scheduler's stay each host's" {
    local pe slave=2
    ! is_ocs || slave=1 # a task has one slot's limits there
    for pe in fill hooked; do
        ge_job -pe "$pe" 6 -l h_vmem=1G <<'END'
show() { qtether run --per-host 1 -l bash -c "echo $1" | sort | cut -c4- | xargs; }
slots=$(cut -d' ' -f2 "$PE_HOSTFILE" | xargs)
[ "$slots" = "4 2" ] || echo "slots: $slots"
show '$(ulimit -Ss) $(ulimit -Sv)'
qtether run sh -c 'test -d "$TMPDIR"' && export TMPDIR=$HOME
ulimit -Ss "$(ulimit -Hs)"; ulimit -Sn 333; ulimit -Sc 14; ulimit -v 900000
show '$(ulimit -Ss) $(ulimit -Sv) $(ulimit -Sn) $(ulimit -Sc)'
show '${TMPDIR##*/}'
seq 12 | sed 's/.*/sleep 0.3; echo $HOSTNAME $(ulimit -Sn) ${TMPDIR##*\/}/' | qtether farm --quiet - | sort -u | cut -d' ' -f2- | xargs
END
        assert_equal "$job_out" "32768 4194304 $((slave * 8192)) $((slave * 1048576))
262144 900000 333 7 $((slave * 65536)) 900000 333 7
alice alice
333 alice 333 alice"
    done
}

@test "without hooks each step has its own caller's limits, niceness and cores, and is accounted" {
    ge_job -pe fill 5 <<'END'
facts='echo $(ulimit -Sv) $(ulimit -Hv) $(nice) $(nproc)'
step() { qtether run -n 1 --overlap bash -c "$facts; $1"; }
(ulimit -v 400000; exec nice -n 19 taskset -c 0 qtether run -n 1 bash -c "$facts; touch up; until [ -e go ]; do sleep 0.1; done") &
until [ -e up ]; do sleep 0.1; done
[ "$(step)" = "$(eval "$facts")" ] && echo same
touch go; wait
nice -n 5 qtether run -n 1 nice
ssh=$(qtether-rsh "$HOSTNAME" nproc); [ "$ssh" = "$(nproc)" ] && echo same
qtether run -n 1 setsid -f sh -c 'exec sleep 600 >&- 2>&-'
qtether run -n 1 sh -c 'timeout 99 sh -c "sleep 0.5; echo late >file" >&- 2>&- & sleep 0.1'; cat file
timeout 60 qtether run -n 1 qtether-rsh "$HOSTNAME" 'sleep 600 >&- 2>&- &' && echo nested
qtether run -n 1 sh -c 'kill -KILL $PPID; exec sleep 600'; echo $?
for i in $(seq 20); do
    qtether run -n 1 perl -e '1 until (times)[0] + (times)[1] >= 0.1'
done
END
    assert_equal "$(xargs <<<"$job_out")" "400000 400000 19 1 same 5 same late nested 137"
    ge_acct "$job_id" | awk '$2 == "script" { cpu = $5 } END { exit cpu < 2 }'
    assert_no_processes
}

@test "without hooks a shim's short commands on the master are accounted, and free of the first caller's limits" {
    ge_job -pe fill 5 <<'END'
(ulimit -v 400000; nice -n 19 qtether wrap ssh "$HOSTNAME" true)
qtether wrap qrsh -inherit "$HOSTNAME" 'ulimit -Hv; nice'
qtether wrap ssh "$HOSTNAME" 'sleep 600 >/dev/null 2>&1 & echo $!' >daemon
for i in $(seq 10); do
    for shim in ssh 'qrsh -inherit'; do
        qtether wrap $shim "$HOSTNAME" "perl -e '1 until (times)[0] + (times)[1] >= 0.1'"
    done
done
kill -0 "$(cat daemon)" && echo lives
END
    assert_equal "$(xargs <<<"$job_out")" "unlimited 0 lives"
    ge_acct "$job_id" | awk '$2 == "script" { cpu = $5 } END { exit cpu < 2 }'
    assert_no_processes
}

@test "at the process limit, --timeout is kept and input and output pass" {
    ge_job -pe fill 5 <<'END'
qtether run true
mkfifo idle; exec 5<>idle
limited() { timeout 60 prlimit --nproc=1: qtether run "$@"; }
limited --timeout 2 sleep 600 <&5 2>timed; echo $?; cat timed
seq 300000 | limited -n 2 cat | cksum
limited -n 1 echo to a file
limited -n 1 head -c 20M /dev/zero >big; echo $?
shim() { timeout 60 prlimit --nproc=1: qtether-rsh "$(hostname)" "$@"; }
{ seq 300000 | shim cat | cksum; shim echo to a file; shim head -c 20M /dev/zero 2>&1 >big | cat; } >shimmed
: >none; timeout 60 prlimit --nproc=1: qtether farm none 2>farmed; echo $? >>farmed
END
    assert_equal "$(head -n 2 <<<"$job_out")" $'143\nqtether: the step has reached its --timeout of 2 s'
    assert_equal "$(tail -n 3 <<<"$job_out")" "$(seq 300000 | cksum)"$'\nto a file\n125'
    assert_contains "$job_err" "limit-reached: no thread could be started to write the ranks' output"
    assert_equal "$(<"$LAB_DIR/home/alice/shimmed")" \
        "$(seq 300000 | cksum)"$'\nto a file\nqtether: write to stdout: Resource temporarily unavailable'
    assert_matches "$(<"$LAB_DIR/home/alice/farmed")" $'limit-reached: no thread .*\n125$'
}

@test "an agent whose leader is killed before it has linked soon ends" {
    lab_fault n2 output "meta skuid $(lab_on n2 id -u alice) tcp flags syn drop"
    local id
    id=$(ge_submit -pe rr 2 -masterq all.q@n1 <<<'qtether run true; exec sleep 600')
    has_agent() { lab_on n2 pgrep -u alice -x qtether-agent; }
    await 60 has_agent
    lab_on n1 kill -KILL "$(lab_on n1 pgrep -u alice -x qtether-leader)"
    lab_heal n2
    lacks_agent() { ! has_agent; }
    await 45 lacks_agent
    ge qdel "$id"
    assert_no_processes
}
