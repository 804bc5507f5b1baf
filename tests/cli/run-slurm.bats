#!/usr/bin/env bats
# What a user of srun and sacct looks for: the ranks' variables, srun's options, and qtether steps.
# shellcheck disable=SC2016,SC2154

load run

@test "a rank knows the step's hosts, also in a step inside another" {
    run -0 in_job 3x2 'qtether run -n 1 qtether run --overlap -x local1 --per-host 1 sh -c \
        "echo \$QTETHER_STEP \$QTETHER_HOST \$QTETHER_HOST_RANK/\$QTETHER_HOST_COUNT \$(env | grep ^QTETHER_HOSTS=)"'
    assert_equal "$(sorted "$output")" \
        '2 local2 0/2 QTETHER_HOSTS=local2,local3,2 local3 1/2 QTETHER_HOSTS=local2,local3'
}

@test "a step inside a rank uses that rank's slots, then free ones, and never waits for itself" {
    run -0 on 2x4 -c 2 sh -c 'echo $QTETHER_HOST $(qtether run printenv QTETHER_HOST) $(qtether run -n 1 qtether run echo deep)'
    assert_equal "$(sort <<<"$output" | uniq -c | xargs)" '2 local1 local1 local1 deep 2 local2 local2 local2 deep'
    run -0 on 2x2 -n 1 qtether run -n 4 printenv QTETHER_HOST
    assert_equal "$(sorted "$output")" local1,local1,local2,local2
    run -0 on 1x1 bash -c 'for _ in 1 2 3; do qtether run sh -c "mkdir alone && sleep 0.1 && rmdir alone && echo ok" & done; wait'
    assert_equal "$(grep -c '^ok$' <<<"$output")" 3
    run -125 on 1x2 qtether run -n 2 touch started
    assert_contains "$output" 'needs slots or GPUs that ranks hold which cannot end before it'
    [[ ! -e started ]]
    run -0 on 1x2 -n 1 qtether run --local-hosts 1x3 echo own
    assert_equal "$(xargs <<<"$output")" 'own own own'
}

@test "of two steps that wait inside ranks for each other's slots, the second is refused" {
    cat >rank <<'END'
touch "up$1"; until [ -e up1 ] && [ -e up2 ]; do sleep 0.05; done
qtether run -n 2 echo hi; echo "status $?"
END
    run -0 --separate-stderr in_job 1x2 'qtether run -n 1 sh rank 1 & qtether run -n 1 sh rank 2; wait'
    assert_equal "$(sorted "$output")" 'hi,hi,status 0,status 125'
    assert_contains "$stderr" 'which cannot end before it'
}

@test "inside a rank, --dry-run, --output and --oversubscribe go by that rank" {
    run -0 on 2x2 -n 1 -c 2 -w local2 qtether run --dry-run true
    assert_contains "$output" local2
    refute_contains "$output" local1
    run -0 on 2x2 -n 1 -c 2 -w local2 qtether run --rule round_robin -o out printenv QTETHER_HOST
    assert_equal "$(xargs <out)" 'local2 local2'
    run -0 on 1x2 qtether run --oversubscribe -n 2 echo hi
    assert_equal "$(xargs <<<"$output")" 'hi hi hi hi'
}

@test "a step with one output file waits for slots on one host" {
    run -0 in_job 2x2 'qtether run --per-host 1 sh -c "touch up; until [ -e go ]; do sleep 0.05; done" &
        until [ -e up ]; do sleep 0.05; done
        qtether run -n 2 -o out printenv QTETHER_HOST 2>err &
        until [ -s err -o -s out ]; do sleep 0.05; done; touch go; wait'
    assert_equal "$(xargs <out)" 'local1 local1'
}

@test "with --torch the ranks meet at the address that they are given, in two steps at once" {
    cat >meet.py <<'END'
import os, socket, time
rank, size, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
if rank == 0:
    server = socket.create_server((os.environ["MASTER_ADDR"], port))
    print(*sorted(server.accept()[0].recv(9).decode() for _ in range(size - 1)))
for _ in range(600 if rank else 0):
    with socket.socket() as client:
        if client.connect_ex((os.environ["MASTER_ADDR"], port)) == 0:
            client.send("{RANK}:{LOCAL_RANK}/{LOCAL_WORLD_SIZE}".format(**os.environ).encode())
            break
    time.sleep(0.1)
END
    run -0 in_job 2x4 'qtether run --torch --per-host 2 python3 meet.py & qtether run --torch --per-host 2 python3 meet.py; wait $!'
    assert_equal "$output" $'1:1/2 2:0/2 3:1/2\n1:1/2 2:0/2 3:1/2'
    run -0 on 1 sh -c 'echo ${RANK-none} ${MASTER_PORT-none} $QTETHER_MASTER_ADDR'
    assert_equal "$output" 'none none 127.0.0.1'
}

@test "the port to meet at is one that is free on the first rank's host" {
    cat >take.py <<'END'
import os, socket, subprocess
first = int(os.environ["QTETHER_MASTER_PORT"])
with socket.create_server(("127.0.0.1", 20000 + (first + 1 - 20000) % 12000)) as taken:
    port = subprocess.check_output("qtether run --torch -w local2 printenv MASTER_PORT".split())
    print((int(port) - taken.getsockname()[1]) % 12000)
END
    run -0 on 2 -n 1 python3 take.py
    assert_equal "$output" 1009
}

@test "-c sets OMP_NUM_THREADS unless the user has" {
    unset OMP_NUM_THREADS
    assert_equal "$(on 1x3 -c 3 printenv OMP_NUM_THREADS)" 3
    assert_equal "$(OMP_NUM_THREADS=7 on 1x3 -c 3 printenv OMP_NUM_THREADS)" 7
    assert_equal "$(on 1x3 -c 3 --export ALL,OMP_NUM_THREADS=5 printenv OMP_NUM_THREADS)" 5
    assert_equal "$(on 1 sh -c 'echo ${OMP_NUM_THREADS-none}')" none
}

@test "srun's names place ranks as ours do" {
    run -0 on 3x4 --dry-run -n 5 --per-host 3 -w 'local[2-3]' --rule round_robin true
    assert_equal "$(on 3x4 --dry-run --ntasks=5 --ntasks-per-node=3 --nodelist='local[2-3]' -m cyclic true)" "$output"
    assert_equal "$(on 2x2 --dry-run --distribution=block true)" "$(on 2x2 --dry-run --rule fill_up true)"
}

@test "--time counts in minutes" {
    run -0 on 1 --time 1 sleep 1.5
    run ! on 1 --time 0:01 sleep 600
    assert_equal "$output" "$(on 1 --timeout 1s sleep 600 2>&1 || true)"
}

@test "--chdir and --export say where ranks start, and with what" {
    mkdir 'a b'
    assert_equal "$(on 1 --chdir 'a b' pwd)" "$PWD/a b"
    run -125 on 1 -D /no/such pwd
    assert_contains "$output" cwd-missing
    show='echo ${ONE-none} ${TWO-none} ${NEW-none}'
    run -0 in_job 2 "export ONE=1 TWO=2
        for list in ALL NONE ONE ALL,TWO=3,NEW=a=b TWO,NEW=; do qtether run -n 1 -w local2 --export \$list sh -c '$show'; done"
    assert_equal "$(paste -sd, <<<"$output")" '1 2 none,none none none,1 none none,1 3 a=b,none 2'
}

@test "--unbuffered shows the start of each rank's line" {
    start 2 --unbuffered sh -c 'printf x; until [ -e go ]; do sleep 0.1; done'
    await 60 grep -q xx out
    touch go
    finish
    assert_equal "$status $(<out)" '0 xx'
}

@test "a step's CPU time and memory are within 5% of what time(1) measures" {
    need_commands /usr/bin/time
    cat >work.py <<'END'
import os, time
rank = int(os.environ["QTETHER_RANK"])
held = b"x" * ((50 + 100 * rank) << 20)
while time.process_time() < 0.5 + rank:
    pass
END
    run -0 in_job 2 'qtether run /usr/bin/time -a -o times -f "%U %S %M" python3 work.py
        qtether run -n 1 false 2>/dev/null || true
        qtether steps --json >steps.json; qtether steps'
    read -r cpu_ms bytes < <(awk '{ cpu += $1 + $2; if ($3 > most) most = $3 } END { print cpu * 1000, most * 1024 }' times)
    jq -e --argjson cpu "$cpu_ms" --argjson bytes "$bytes" '.steps[0] |
        ([.cpu_ms / $cpu, .max_rss_bytes / $bytes] | all(. > 0.95 and . < 1.05)) and .max_rss_rank == 1' steps.json
    assert_equal "$(jq -c '.steps | map([.id, .status, .ranks, .hosts])' steps.json)" \
        '[[1,0,2,"local[1-2]"],[2,1,1,"local1"]]'
    assert_matches "$output" 'MiB \(rank 1\).*CPU efficiency: [0-9]+%.*Imbalance: .* 3[0-6]% less.*Memory: (1[89]|20)[0-9]M'
}

@test "steps shows a step that runs, and says when it has no log to read" {
    run -0 in_job 1 'qtether run qtether steps --json'
    assert_equal "$(jq -c '.steps | map([.id, .state, .status])' <<<"$output")" '[[1,"running",null]]'
    run -0 qtether steps --json "$BATS_TEST_DIRNAME/../samples/job-v1.qtjob"
    assert_equal "$(jq -c '.steps | map([.command, .wall_ms, .max_rss_rank])' <<<"$output")" '[["true",19,1]]'
    run -125 qtether steps 77
    assert_contains "$output" 'job 77 has no log'
    run -2 qtether steps
    assert_contains "$output" 'outside a job, name one'
}
