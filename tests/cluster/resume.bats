#!/usr/bin/env bats
# Running jobs under network faults, on a real Grid Engine with the rsh pair.
# Starts first, since it waits out long faults.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine

# Jobs have hosts of their own, so that the tests can all be under way at once.
setup_file() {
    ge_start 11 || return 0
    gelab no-ssh
    gelab pe tether "\$round_robin"
    lab_on head qtether install gridengine --pe tether "${RSH[@]}"
    gelab sync
    export ALICE=$LAB_DIR/home/alice
    export RESETS BLACKOUT
    RESETS=$(submit_work resets 1 2 3)
    BLACKOUT=$(submit_work blackout 4 5 6)
    (
        await 180 test -e "$ALICE/resets/ready"
        for host in n1 n2 n3; do
            lab_fault "$host" input 'ip saddr 10.77.0.1-10.77.0.3 meta l4proto tcp numgen random mod 100 0 reject with tcp reset'
        done
        touch "$ALICE/resets/go"
        await 180 test -e "$ALICE/blackout/ready"
        touch "$ALICE/blackout/go"
        await 180 test -e "$ALICE/blackout/midway"
        for host in n4 n5 n6; do lab_fault "$host" input 'ip saddr 10.77.0.4-10.77.0.6 iifname eth0 drop'; done
        touch "$ALICE/blackout/cut"
        sleep 60
        lab_heal n4 n5 n6
    ) 3>&- &>"$LAB_DIR/faults.log" &
    export FAULTS=$!
}

teardown_file() {
    [[ -z ${FAULTS-} ]] || kill "$FAULTS" 2>/dev/null || true
    ge_stop
}

setup() {
    need_lab
}

on_hosts() {
    local IFS=,
    echo "${*/#/all.q@n}"
}

# submit_work NAME HOST...: a job that streams 1 GB and makes 5,000 launches. The blackout job
# pauses both halfway until its network is cut.
submit_work() {
    ge_submit -pe tether 3 -q "$(on_hosts "${@:2}")" -v "name=$1" <<'END'
#!/bin/bash
set -e -o pipefail
mkdir "$name"
cd "$name"
slaves=($(awk 'NR > 1 { print $1 }' "$PE_HOSTFILE"))
pause() { [[ $name != blackout ]] || until [[ -e cut ]]; do sleep 0.1; done; }
launches() {
    for ((i = $1; i <= $2; i++)); do qrsh -inherit -nostdin "${slaves[i % 2]}" "echo $i >>$PWD/ran"; done
}
bytes='openssl enc -aes-128-ctr -K 01 -iv 01 </dev/zero 2>/dev/null | head -c 1000000000'
for slave in "${slaves[@]}"; do qrsh -inherit -nostdin "$slave" true; done
touch ready
until [[ -e go ]]; do sleep 0.1; done
qrsh -inherit -nostdin "${slaves[0]}" "$bytes" | { head -c 500000000; touch half; pause; cat; } | cksum >got &
pids=($!)
for first in 1 1251 2501 3751; do
    { launches $first $((first + 624)); touch "half.$first"; pause; launches $((first + 625)) $((first + 1249)); } &
    pids+=($!)
done
until [[ -e half && -e half.1 && -e half.1251 && -e half.2501 && -e half.3751 ]]; do sleep 0.2; done
touch midway
for pid in "${pids[@]}"; do wait "$pid"; done
bash -c "$bytes" | cksum >sent
END
}

tasks_are_gone() {
    ! lab_processes "$1" | grep -E 'sleep 600|qtether-agent'
}

# assert_work_done JOB NAME
assert_work_done() {
    ge_wait "$1" 600
    assert_equal "$job_status" 0
    assert_one_task_a_host "$1"
    assert_matches "$(<"$ALICE/$2/got")" ' 1000000000$'
    cmp "$ALICE/$2"/{got,sent}
    sort -n "$ALICE/$2/ran" | cmp - <(seq 5000)
    grep -c '"link-resumed"' "$ALICE"/.local/state/qtether/{,*/}"$1.qtlog" 2>/dev/null | grep -qv ':0$'
}

@test "when an inner host is cut off, only its own tasks fail" {
    echo 'link = { fanout = 2; heartbeat = "500ms"; silence = "6s"; timeout = "15s"; }; launch = { ahead = false; };' \
        >"$ALICE/tree.conf"
    job=$(ge_submit -pe tether 5 -q "$(on_hosts 7 8 9 10 11)" -v "QTETHER_CONFIG=$ALICE/tree.conf" <<'END'
#!/bin/bash
hosts=($(awk '{ print $1 }' "$PE_HOSTFILE"))
for host in "${hosts[@]}"; do qrsh -inherit "$host" true; done
inner=${hosts[1]} below=${hosts[3]}
qrsh -inherit -nostdin "$inner" 'touch inner.up; sleep 600' &
doomed=$!
qrsh -inherit -nostdin "$below" 'seq 100000; touch below.up; until [ -e inner.cut ]; do sleep 0.1; done; seq 100001 900000' >numbers &
stream=$!
until [[ -e inner.up && -e below.up ]]; do sleep 0.1; done
echo "cut $inner"
wait $stream && seq 900000 | cmp - numbers && echo "stream whole"
wait $doomed
echo "inner $?"
qrsh -inherit "${hosts[4]}" qrsh -inherit "$below" echo across
until [[ -e inner.healed ]]; do sleep 0.1; done
END
    )
    await 180 ge_printed "$job" '^cut '
    inner=$(ge_output "$job" | awk '$1 == "cut" { print $2 }')
    lab_on "$inner" ss -Htn state established | grep -c . | grep -qvx '[012]'
    lab_fault "$inner" input 'iifname eth0 drop'
    lab_fault "$inner" output 'oifname eth0 drop'
    touch "$ALICE/inner.cut"
    await 180 ge_printed "$job" '^inner '
    await 60 tasks_are_gone "$inner"
    lab_heal "$inner"
    touch "$ALICE/inner.healed"
    ge_wait "$job"
    assert_equal "$job_out" "cut $inner"$'\nstream whole\ninner 255\nacross'
    assert_matches "$job_err" "qtether: $inner: link-lost: .*acknowledged no packets.*task: +started"
    assert_equal "$(grep -o '^qtether: [^:]*' <<<"$job_err" | sort -u)" "qtether: $inner"
}

@test "1 GB and 5,000 launches pass while 1% of packets are reset" {
    assert_work_done "$RESETS" resets
}

@test "1 GB and 5,000 launches pass across a blackout of 60 s" {
    assert_work_done "$BLACKOUT" blackout
    assert_contains "$job_err" ": link-lost: "
    assert_no_processes
}
