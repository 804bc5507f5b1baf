#!/usr/bin/env bats
# qtether farm --submit on a real Grid Engine: tasks that get their block ended at a limit.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/gridengine
load farm
load farm-blocks

setup_file() {
    LAB_SLOTS=2 ge_start 2 || return 0
}

# Each process stays below a limit of 200 MiB, and the three together do not.
HOG='for i in 1 2 3; do python3 -c "import time; m = bytearray(100 << 20); time.sleep(600)" & done; wait'

@test "a task that outlasts a whole block is not started again, and the option is named" {
    printf '%s\n' 'echo >>began; echo so far; sleep 600' 'echo next' >tasks
    submit -- --block-slots 1 --max-blocks 1 --block-time 12 --retries 2 tasks
    finish
    assert_equal "$status $(wc -l <began) $(paste -sd, out)" '143 1 so far,next'
    says "task 1 \(line 1\) was ended on n. after .* by its block's time limit of 12.0 s; give a longer --block-time"
    says ': 1 succeeded, 1 timed out'
    refute_contains "$(<err)" lost
    assert_all_gone
}

@test "a task that gets its block killed for memory is not started again, on the master or a slave" {
    hosts=(n1 n2)
    ! is_ocs || hosts=(n1) # its execd lets a slave's processes pass the limit together
    for host in "${hosts[@]}"; do
        rm -f journal began
        repeat 2 "if [ \$QTETHER_HOST = $host ] && mkdir $host; then echo >>began; $HOG; fi; [ \$QTETHER_TASK_ATTEMPT = 2 ] || sleep 600" >tasks
        submit -- --pe rr --block-slots 2 --max-blocks 1 tasks -- -l h_vmem=200M -masterq all.q@n1
        finish
        assert_equal "$status $(wc -l <began)" '137 1'
        says "was ended on $host after .* by its block's memory limit of 200 MiB, with [0-9]+ MiB; ask for more with -- -l h_vmem=SIZE"
        says ': 1 succeeded, 1 failed'
        refute_contains "$(<err)" link-lost
    done
    assert_all_gone
}
