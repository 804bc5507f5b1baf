#!/usr/bin/env bats
# qtether run on Grid Engine: what only separate hosts and a real scheduler can show.
# shellcheck disable=SC2016,SC2154

load run

setup_file() {
    ge_start 3 || return 0
}

teardown_file() {
    ge_stop
}

setup() {
    need_lab
}

@test "with no hook, ranks follow the PE's rule and find their own host's files" {
    ge_job -pe rr 6 <<'END'
cut -d' ' -f1 "$PE_HOSTFILE" | xargs
qtether run -l hostname | sort | cut -c4- | xargs
qtether run --output /tmp/out.%r sh -c 'echo $QTETHER_RANK'
qtether run --per-host 1 -l sh -c 'cat /tmp/out.* | xargs' | sort | xargs
printf '#!/bin/sh\n[ "${0#$TMPDIR/}" = "$0" ] || echo copied\n' >/tmp/program
chmod +x /tmp/program
qtether run --bcast /tmp/program | uniq -c | xargs
qtether run --per-host 1 sh -c 'find $TMPDIR -name program'
qtether run /tmp/program; echo $?
mkdir /tmp/here; cd /tmp/here
qtether run true; echo $?
END
    local hosts slaves
    hosts=$(head -n 1 <<<"$job_out")
    assert_equal "$job_out" "$hosts
$hosts $hosts
0: 0 3 1: 1 4 2: 2 5
6 copied
127
125"
    slaves='n\[[1-3][-,][1-3]\]'
    assert_equal "$(sed -nE "s/^qtether: $slaves: ([a-z-]+): .*/\1/p" <<<"$job_err" | xargs)" 'exec-failed cwd-missing'
    assert_equal "$(grep -cE "exec-failed|cwd-missing" <<<"$job_err")" 2
    assert_one_task_a_host "$job_id"
    assert_no_processes
}

@test "ranks are bound where the job has every core, and not where others may share them" {
    local cores
    cores=$(lab_on n1 nproc)
    ((cores > 1 && cores <= 64)) || skip "this machine has $cores CPUs"
    gelab queue cores.q n1 slots "$cores"
    local script='qtether run sh -c "taskset -cp \$\$" | sed "s/.* //" | sort -u >sets
        qtether run nproc | sort -u; wc -l <sets'
    ge_job -q cores.q -pe fill "$cores" <<<"$script"
    assert_equal "$job_out" $'1\n'"$cores"
    ge_job -q cores.q -pe fill 1 <<<"$script"
    assert_equal "$job_out" "$cores"$'\n1'
}

@test "a host that is lost is reported with its ranks" {
    ge_job -pe rr 3 <<'END'
qtether run --kill-on-fail sh -c 'touch up.$JOB_ID.$QTETHER_RANK
    until [ -e up.$JOB_ID.0 -a -e up.$JOB_ID.2 ]; do sleep 0.1; done
    [ $QTETHER_RANK != 1 ] || { sleep 1; kill -KILL $PPID; }; exec sleep 600'
echo $?
END
    assert_equal "$job_out" 125
    assert_matches "$job_err" 'qtether: n[1-3]: agent-died: '
    assert_matches "$job_err" 'qtether: rank 1 on n[1-3]: lost'
    assert_matches "$job_err" 'qtether: ranks 0,2 on .*: ended by qtether'
    assert_no_processes
}
