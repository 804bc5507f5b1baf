#!/usr/bin/env bats
# qtether why over a site's logs that are written here. tests/cluster/site.bats reads real ones.

load ../lab/common

setup() {
    export HOME=$BATS_TEST_TMPDIR TZ=UTC
    cd "$HOME" || return
}

# ending JOB UID LINKS [VERDICT [PE]]
ending() {
    echo "event=job-end job=$1 uid=$2 scheduler=gridengine pe=${5:-mpi} verdict=${4:-succeeded}" \
        "time=1772442900 seconds=9 hosts=4 link_ms=80 links=$3 unlisted=0"
}

in_syslog() { sed "s/^/${1:-2026-03-02T09:15:00.000000+00:00} n1 qtether[12]: /"; }

# in_journal UID
in_journal() {
    jq -Rc --arg uid "$1" '{__REALTIME_TIMESTAMP: "1772442900000000", SYSLOG_IDENTIFIER: "qtether",
        _UID: $uid, MESSAGE: .}'
}

# stalls COUNT UID...: so many jobs of each user, with trouble on n3 alone.
stalls() {
    local uid job
    for uid in "${@:2}"; do
        for job in $(seq "$1"); do ending "$uid$job" "$uid" 'n1>n3/daemon-stalled;n1>n[2,4-6]'; done
    done
}

ask() { qtether why --json "${@:2}" | jq -c "$1"; }

@test "the sample of real lines gives rates by cause, host, pair, PE and user" {
    run -0 qtether why "$BATS_TEST_DIRNAME/../samples/syslog-v1.log"
    assert_contains "$output" 'One host: n3 '
    assert_equal "$(ask '.rates | [.jobs, .causes[0].code, .hosts[0].host, .pairs[0].host, ([.pes[].pe] | sort),
        ([.users[].uid] | sort)]' "$BATS_TEST_DIRNAME/../samples/syslog-v1.log")" \
        '[20,"daemon-stalled","n3","n3",["rr","tether"],[42001,42002]]'
}

@test "each form of a log reads alike, from a file or a pipe, with CRLF or a BOM" {
    stalls 10 60001 60002 >lines
    in_syslog <lines >rsyslog
    in_syslog 'Mar  2 09:15:00' <lines >traditional
    sed 's/^/<14>1 2026-03-02T09:15:00Z n1 qtether 12 - - /' lines >rfc5424
    { printf '\357\273\277' && sed 's/$/\r/' rsyslog | head -c -2; } >edited
    { head -n 10 lines | in_journal 60001 && tail -n 10 lines | in_journal 60002; } >journal
    for file in rsyslog traditional rfc5424 edited journal; do
        for name in "$file" -; do
            assert_equal "$(ask '[.pattern.host, .rates.jobs, .rates.contacts, .rates.hosts[0].troubled,
                .lines.damaged]' "$name" <"$file")" '["n3",20,100,20,0]'
        done
    done
}

@test "one user cannot get a host named, however many names their lines claim" {
    stalls 500 60001 | in_syslog >log
    assert_equal "$(ask '.pattern | [.kind, .host]' log)" '["user",null]'
    stalls 100 60001 60002 60003 | in_journal 60009 >log
    assert_equal "$(ask '[.pattern.kind, [.rates.users[].uid], .lines.claimed]' log)" '["user",[60009],0]'
    # Nor can one user's flood hide the host that others meet.
    {
        stalls 10 60001 60002 60003
        for job in $(seq 2000); do ending "$job" 60009 'n1>n5/connect-timeout'; done
    } | in_syslog >log
    refute_contains "$(ask .pattern.host log)" n5
}

@test "a job's failures count once, with its last line or without" {
    failure='host=n3 code=connect-refused event=host-failed from=n1 job=JOB uid=60001 refused'
    { echo "${failure/JOB/1}" && echo "${failure/JOB/2}" && ending 1 60001 'n1>n3/connect-refused' failed; } | in_syslog >log
    assert_equal "$(ask '.rates | [.jobs, .hosts[0].troubled, .verdicts]' log)" '[2,2,{"unknown":1,"failed":1}]'
}

@test "a job that was killed before its last line counts by the one that it sent ahead" {
    {
        for job in 1 2; do ending "$job" 60001 'n1>n[2-3]' unknown | sed s/job-end/job-linked/; done
        echo 'host=n3 code=link-lost event=host-lost from=n1 job=2 uid=60001 silent'
        ending 1 60001 'n1>n[2-3]'
    } | in_syslog >log
    assert_equal "$(ask '.rates | [.jobs, .contacts, .troubled, .pes[0].jobs, .verdicts]' log)" \
        '[2,4,1,2,{"unknown":1,"succeeded":1}]'
}

@test "damaged and foreign lines are skipped and counted" {
    {
        stalls 1 60001 | in_syslog
        stalls 1 60002 | in_syslog | cut -c 1-170
        ending 3 60001 'n1>n[3' | in_syslog
        printf 'no time here\n\377\376\n{"MESSAGE": "cut\n'
        stalls 1 60003 | in_syslog | sed 's/qtether\[/sshd[/'
    } >log
    assert_equal "$(ask '[.rates.jobs, .rates.contacts, .lines.damaged, .lines.foreign]' log)" '[1,5,5,1]'
}

@test "--since takes a date or a length of time, and refuses what is neither" {
    { stalls 2 60001 | in_syslog && stalls 3 60002 | in_syslog "$(date -Is -d '2 hours ago')"; } >log
    assert_equal "$(ask .rates.jobs --since 2026-03-02 log)" 5
    assert_equal "$(ask .rates.jobs --since '2026-03-02 09:16' log)" 3
    assert_equal "$(ask '[.rates.jobs, .lines.early]' --since 3h log)" '[3,2]'
    assert_equal "$(ask .rates.jobs --since 1h log)" 0
    run -2 qtether why --since 7 log
    assert_contains "$output" "and not '7'"
}

@test "a line's text stays text in the metrics and on the page" {
    { stalls 10 60001 60002 && ending 1 60001 'n1>n2' failed '"><script>\x'; } | in_syslog >log
    ending 2 60001 'n1>n2' | in_syslog 2026-03-03T09:15:00Z >>log
    run -0 qtether why --metrics out.prom log
    assert_equal "$output$(echo out.*)" out.prom
    assert_equal "$(qtether why --metrics log)" "$(<out.prom)"
    grep -Fx 'qtether_host_troubled_contacts{host="n3"} 20' out.prom
    grep -Fx 'qtether_pattern{kind="host",host="n3"} 1' out.prom
    grep -Fx 'qtether_pe_failed_jobs{pe="\"><script>\\x"} 1' out.prom
    qtether why --html page.html log
    refute_contains "$(<page.html)" '<script'
    assert_matches "$(<page.html)" 'aria-label="Failures over time"'
    assert_matches "$(<page.html)" '<table class="map">.*>n3<'
}

@test "the sample of a job's short record tells its verdict" {
    mkdir -p .local/state/qtether
    cp "$BATS_TEST_DIRNAME/../samples/job-v1.qtjob" .local/state/qtether/18.qtjob
    run -0 qtether why 18
    assert_equal "${lines[0]}" 'Job 18 succeeded after 384 ms; linking 2 hosts took 352 ms.'
}
