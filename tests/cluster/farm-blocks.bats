#!/usr/bin/env bats
# qtether farm --submit on a real Grid Engine: the pool of blocks, and faults in it.
# Starts first.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/gridengine
load farm
load farm-blocks

setup_file() {
    LAB_SLOTS=2 ge_start 8 || return 0
    gelab pe tether "\$fill_up"
    lab_on head qtether install gridengine --pe tether
    gelab sync
}

@test "with an agent killed and a block deleted, the pool returns to full size and 10,000 tasks succeed once" {
    # The slow tasks in the middle keep a backlog for as long as the test needs one.
    {
        repeat 3000 'printenv QTETHER_TASK_ID'
        repeat 1000 'for i in 1 2 3 4 5; do [ -e go ] || sleep 1; done; echo $QTETHER_TASK_ID'
        repeat 6000 'printenv QTETHER_TASK_ID'
    } >tasks
    submit -- --max-blocks 4 --block-slots 4 tasks
    await 180 awk '/succeeded/ { n++ } END { exit n < 3000 }' journal
    await 90 has_slots 16 16
    says 'blocks use the parallel environment tether'
    mapfile -t first < <(blocks)
    assert_equal "${#first[@]}" 4

    slave=$(ge qstat -u alice -g t | awk -v job="${first[0]}" '
        $1 ~ /^[0-9]+$/ { ours = $1 == job }
        ours { match($0, /@n[0-9]+/); host = substr($0, RSTART + 1, RLENGTH - 1); seen[host]; if (/MASTER/) master = host }
        END { for (host in seen) if (host != master) print host }')
    kill -KILL "$(pids_of "$slave" agent)"
    # qdel may reach the agents first. Their gateway must not get to report that and be released.
    while read -r pid; do
        if grep -qz "^JOB_ID=${first[1]}$" "/proc/$pid/environ"; then kill -STOP "$pid"; fi
    done < <(lab_processes | awk '$4 ~ /qtether-gateway$/ { print $3 }')
    ge qdel "${first[1]}"
    await 90 says "block ${first[1]} has ended"
    await 90 says "block ${first[0]} has lost hosts, and is replaced"
    await 120 replaced "${first[@]:0:2}"
    await 120 has_slots 16 16
    assert_equal "$(blocks | wc -l)" 4
    touch go
    finish
    assert_equal "$status" 0
    assert_each_once out 10000
    assert_each_once <(journal 'select(.outcome == "succeeded") | .id') 10000
    assert_equal "$(journal 'select(.outcome == "failed")')" ''
    says "^qtether: $slave: agent-died"
    assert_all_gone
}

replaced() {
    ! blocks | grep -qx -e "$1" -e "$2"
}

@test "blocks grow with the backlog, idle ones are released, and a busy one is not" {
    mkfifo -m 666 pipe
    submit JOB_ID=999 -- --pe tether --block-slots 2 --max-blocks 3 --idle-timeout 1s pipe
    exec 8>pipe
    echo 'until [ -e last ]; do sleep 0.2; done; echo $JOB_ID' >&8
    await 90 has_slots 1 2
    kept=$(blocks)
    repeat 20 "$GATE" >&8
    await 90 has_slots 6 6
    assert_equal "$(blocks | wc -l)" 3
    touch go
    await 90 has_blocks "$kept"
    touch last
    await 90 has_blocks ''
    echo 'echo again' >&8
    exec 8>&-
    finish
    assert_equal "$status $(<out)" "0 $kept"$'\nagain'
    assert_equal "$(ge_acct "$kept" | awk '$2 == "script" { print $3, $4 }')" '0 0'
}

@test "neither a reset link nor a qstat that fails costs a block or a task" {
    stand_in qstat 'if [ -e broken ]; then echo "error: failed receiving gdi request" >&2; exit 1; fi'
    repeat 2 "echo \$QTETHER_TASK_ID >>began; $GATE" >tasks
    # The farm has a second address, which always refuses.
    gelab network head n{1..8}
    lab_fault head input 'ip daddr 10.78.0.254 tcp dport 7000 reject with tcp reset'
    echo 'link = { ports = "7000-7000"; };' >settings
    submit "${standing_in[@]}" QTETHER_CONFIG=settings -- --pe tether --block-slots 2 tasks
    await 90 has_slots 2 2
    block=$(blocks)
    touch broken
    lab_fault head input 'tcp dport 7000 tcp flags syn drop'
    lab_fault head input 'tcp dport 7000 reject with tcp reset'
    await 60 says "block $block: link-lost"
    await 60 says 'the scheduler does not answer, so blocks are kept: qstat[^:]*: error: failed receiving'
    touch go
    sleep 26 # two calls, after which a block would take refusals for a farm that has gone
    lab_heal head
    finish
    assert_equal "$status" 0
    says "block $block is linked again"
    assert_each_once began 2
}

@test "Ctrl-C removes all blocks, and after kill -9 they end by themselves" {
    repeat 40 'setsid sleep 600 & sleep 600' >tasks
    submit -- --pe tether --block-slots 4 --max-blocks 2 tasks -- -l 'hostname=n1|n2'
    await 90 has_slots 4 4
    await 60 has_block_count 2
    kill -INT "$(farm_pid)"
    finish
    assert_equal "$status" 130
    assert_all_gone

    submit -- --pe tether --block-slots 4 --max-blocks 2 --resume tasks -- -l 'hostname=n1|n2'
    await 90 awk '/"start"/ { n++ } n == 2 && /"busy":4/ { found = 1 } END { exit !found }' journal
    await 60 has_block_count 2
    kill -KILL "$(farm_pid)"
    finish
    await 120 has_blocks ''
    assert_no_processes
    grep -qr 'connect-refused: the farm does not listen' ../.local/state/qtether/blocks
}
