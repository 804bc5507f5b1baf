#!/usr/bin/env bats
# qtether why over logs that are written here. status.bats and the cluster tests read real ones.

load ../lab/common

setup() {
    export HOME=$BATS_TEST_TMPDIR
    logs=$HOME/.local/state/qtether
    sample=$BATS_TEST_DIRNAME/../samples/eventlog-v1.qtlog
    mkdir -p "$logs"
    cd "$HOME" || return
}

# event JOB SECOND EVENT [HOST FROM [CODE [RTT_US RETRANSMITS]]]
event() {
    {
        printf '{"version":1,"time":"2026-03-02T09:00:%02d.000Z","scheduler":"gridengine"' "$2"
        printf ',"job":"%s","event":"%s","host":"%s","from":"%s"' "$1" "$3" "${4-}" "${5-}"
        printf ',"code":"%s","observed":"no answer","task":"not started"' "${6-}"
        printf ',"rtt_us":%d,"retransmits":%d}\n' "${7-0}" "${8-0}"
    } >>"$logs/$1.qtlog"
}

pattern() {
    qtether why --json | jq -r '.pattern | [.kind, .host // empty] | join(" ")'
}

@test "the sample log tells its story, by job and by file" {
    cp "$sample" "$logs/42.qtlog"
    run -0 qtether why 42
    assert_equal "$output" "$(
        cat <<'EOF'
Job 42 failed: n7: daemon-stalled: execd accepted the connection on 10.77.0.7:6445 but did not answer.
  could not ask the scheduler: this host lacks a Grid Engine cell (SGE_ROOT)

Job 42 (gridengine), 2026-03-02T09:15:00Z, 30.1 s: 1 failure, 1 retry

TIME       EVENT          HOST    FROM  DETAIL
+0.000 s   job-start      n1      -     -
+0.012 s   host-starting  n[2,7]  n1    -
+0.140 s   host-up        n2      n1    -
+5.020 s   retry          n7      n1    daemon-stalled
+30.020 s  host-failed    n7      n1    daemon-stalled
+30.100 s  job-end        -       -     -

Failures:
qtether: n7: daemon-stalled: execd accepted the connection on 10.77.0.7:6445 but did not answer
  step:   commlib handshake, from n1 (10.77.0.1); 4 attempts in 30 s
  task:   not started
  likely: execd is blocked, often on a spool directory on NFS
  check:  qping -info n7 6445 execd 1
EOF
    )"
    assert_equal "$(qtether why "$sample" "$sample")" "$(sed 2d <<<"$output")"
    assert_equal "$(qtether why --json "$sample" | jq -cS 'del(.jobs[] | .log, .verdict)')" \
        "$(jq -cS . "${sample%/*}/why-v1.json")"
}

@test "a log reads the same with CRLF, NULs and no last newline" {
    sed 's/$/\r/; 3s/^/\x00\x00\t/; 4s/$/\n/' "$sample" | head -c -2 >odd
    run -0 qtether why odd
    assert_equal "$output" "$(qtether why "$sample")"
}

@test "a torn last line and a damaged one are named, and the rest is read" {
    { sed '2s/.*/{"version":1,"ti/' "$sample" | head -c -20; } >torn.qtlog
    run -0 qtether why torn.qtlog
    assert_contains "$output" "torn.qtlog: the last line stops short"
    assert_contains "$output" "torn.qtlog:2: not an event; lines left out: 1"
    assert_contains "$output" "1 failure, 1 retry; no end is logged"
}

@test "a later version's events, keys and codes are shown" {
    sed 's/"version":1/"version":2,"rack":7/; s/host-up/host-warm/; s/daemon-stalled/new-code/' \
        "$sample" >later.qtlog
    run -0 qtether why later.qtlog
    assert_contains "$output" "written in format 2"
    assert_matches "$output" "host-warm +n2"
    assert_matches "$output" "host-failed +n7 +n1 +new-code"
}

@test "what is not a log is refused, and the logs beside it are still read" {
    run -125 qtether why 99
    assert_contains "$output" "job 99 has no log in $logs"
    run -125 qtether why ./absent
    assert_contains "$output" "No such file"
    head -c 5000 /bin/sh >binary
    run -125 qtether why binary "$sample"
    assert_contains "$output" "binary: not an event log"
    assert_contains "$output" "n7: daemon-stalled"
    run -125 qtether why --html /dev/full "$sample"
    run -2 qtether why --html "$logs/42.qtlog" "$sample"
    run -2 qtether why --json --html page.html
}

@test "a job's number finds its array tasks, and no other job" {
    for job in 7.1 7.2 '7[3].head' 70 17; do event "$job" 0 job-start; done
    mkfifo "$logs/7.9.qtlog"
    assert_equal "$(qtether why --json 7 | jq -c '[.jobs[].job]')" '["7.1","7.2","7[3].head"]'
    cat "$logs"/{70,17}.qtlog >joined
    assert_equal "$(qtether why --json joined | jq -c '[.jobs[].job]')" '["70","17"]'
}

@test "a FIFO in place of a log, a ticket or a settings file hangs nothing" {
    event 1 0 job-start
    mkdir -p .config/qtether
    mkfifo "$logs"/{2.qtlog,3.qtrun} held.qtlog .config/qtether/qtether.conf
    exec 8<>held.qtlog
    run -125 timeout 60 qtether why "$logs"/*.qtlog held.qtlog
    exec 8<&-
    assert_contains "$output" '2.qtlog: not a regular file'
    assert_contains "$output" 'held.qtlog: not a regular file'
    assert_contains "$output" 'qtether.conf: not a regular file'
    rm .config/qtether/qtether.conf
    run -125 timeout 60 qtether status 3
    assert_contains "$output" '3.qtrun: not a regular file'
    assert_equal "$(qtether why --json <(cat "$logs/1.qtlog") | jq -c '[.jobs[].job]')" '["1"]'
}

@test "no control character in a log or its name reaches the terminal" {
    event 1 0 host-failed 'n\u009b2J\u001b\u202e' n1 link-lost
    echo junk >"$logs/"$'2\x9b.qtlog'
    for form in '' --json; do
        run -125 qtether why ${form:+"$form"}
        assert_contains "$output" 2J
        assert_equal "$(LC_ALL=C tr -d '\n -~' <<<"$output" | od -An -c)" ''
    done
}

@test "trouble that passed is kept apart from failures, and hosts share a report" {
    for host in n2 n3 n4; do event 1 0 retry $host n1 connection-reset; done
    for host in n2 n3; do event 1 1 host-up $host n1; done
    run -0 qtether why 1
    assert_contains "$output" $'had not passed when the log ends:\nqtether: n4: connection-reset'
    assert_contains "$output" $'Trouble that passed:\nqtether: n[2-3]: connection-reset'
    refute_contains "$output" Failures:
}

@test "many logs tell one bad node, with its round trips and retransmissions" {
    for job in 1 2 3; do
        event $job 0 host-up n5 n$job
        event $job 1 retry n7 n$job connect-timeout ${job}000 $job
        event $job 2 host-failed n7 n$job connect-timeout ${job}000 $job
    done
    for _ in {1..20}; do event 4 0 retry n2 n1 connect-refused; done
    run -0 qtether why
    assert_contains "$output" "4 jobs: 3 with failures, 1 with retries only"
    assert_matches "$output" "connect-timeout +3 +3 +3 +3 +2.00 ms +3.00 ms +n7"
    assert_matches "$output" "n3 +n7 +1 +1 +1 +3 +3.00 ms"
    assert_equal "$(pattern)" "host n7"
}

@test "many logs tell a bad sender from a busy network" {
    for job in 1 2 3; do event $job 0 retry n1$job n1 connection-reset; done
    event 4 0 host-up n11 n2
    assert_equal "$(pattern)" "sender n1"
    for job in 1 2 3; do event $job 0 host-up n2$job n1; done
    assert_equal "$(pattern)" network
}

@test "users' own mistakes point at no node" {
    for job in 1 2 3; do event $job 0 task-failed n2 n1 exec-failed; done
    assert_equal "$(pattern)" none
}

@test "the page stands alone, has a lane for each host, and hostile text stays text" {
    evil='<script>alert(1)</script>\"><img src=x onerror=alert(1)>\u001b[2J'
    sed "s|n2|${evil//\\/\\\\}|; s|did not answer|${evil//\\/\\\\}|; s|\"42\"|\"<u>\"|" "$sample" >evil.qtlog
    qtether why --html page.html evil.qtlog "$sample"
    assert_equal "$(grep -c '^<div class="lane">' page.html)" 6
    assert_contains "$(<page.html)" '&#60;script&#62;alert(1)&#60;/script&#62;&#34;&#62;'
    run -1 grep -E '<(script|img|link|u)[ >]|https?:' page.html
    refute_contains "$(qtether why evil.qtlog && qtether why evil.qtlog "$sample")" $'\e'
}
