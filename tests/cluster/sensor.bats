#!/usr/bin/env bats
# The load sensor, behind a real rsyslog that is set up with the installed samples.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load ../lab/syslog

LOG=$LAB_DIR/qtether.log

# start_rsyslog HOST SAMPLE: with a site's usual rules too.
start_rsyslog() {
    own_dev_log "$1"
    {
        echo 'module(load="imuxsock" SysSock.Name="/run/dev-log" SysSock.Annotate="on" SysSock.ParseTrusted="on")'
        sed "s|/etc/qtether-syslog.pem|$LAB_DIR/pem|; s|/shared/qtether.log|$LOG|; s/\"loghost\"/\"head\"/" \
            "$BATS_TEST_DIRNAME/../../etc/rsyslog-$2.conf"
        echo "*.* $LAB_DIR/messages.$1"
    } >"$LAB_DIR/rsyslog.$1"
    lab_on "$1" rsyslogd -f "$LAB_DIR/rsyslog.$1" -i /run/rsyslog.pid </dev/null &>>"$LAB_DIR/host/$1/log" 3>&-
    await 60 lab_on "$1" test -S /run/dev-log
}

# The site's settings, on every host.
use_file() {
    echo "sensor = { file = \"$1\"; };" >"$LAB_DIR/site.conf"
}

setup_file() {
    ge_start 2 builtin || return 0
    openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=qtether-syslog \
        -keyout "$LAB_DIR/pem" -out "$LAB_DIR/pem" 2>/dev/null
    start_rsyslog head loghost
    start_rsyslog n2 host
    use_file "$LOG"
    for host in head n1 n2; do lab_on "$host" mount --bind site.conf "$QTETHER_PREFIX/etc/qtether.conf"; done
    lab_on head qtether install gridengine --pe rr --load-sensor
    await 60 publishes 0
    ge qconf -mattr queue load_thresholds qtether_failures=1 all.q
}

teardown_file() { ge_stop; }
setup() { need_lab; }

publishes() {
    [[ $(ge qhost -h n1 -F qtether_failures) =~ qtether_failures=$1(\.0*)?$ ]]
}

in_alarm() {
    [[ $(ge qselect -qs a 2>/dev/null) == "$1" ]]
}

# start_sensor [VARIABLE=VALUE...]: a sensor for n1 that answers when we ask.
start_sensor() {
    coproc SENSOR { lab_on n1 HOST=n1 "$@" "$QTETHER_PREFIX/libexec/qtether/qtether-load-sensor"; } 3>&-
    assert_sensor 0
}

assert_sensor() {
    local value
    echo >&"${SENSOR[1]}"
    { read -r _ && read -r value && read -r _; } <&"${SENSOR[0]}"
    assert_equal "$value" "n1:qtether_failures:$1"
}

teardown() {
    [[ -z ${SENSOR-} ]] || echo quit >&"${SENSOR[1]}"
    [[ -n ${LAB_OBSTACLE-} ]] || use_file "$LOG"
}

# blame USER TEXT: a line that blames n1, and wait until it is in the log.
blame() {
    lab_on n2 -u "$1" logger -i -t qtether "host=n1 code=link-lost $2 mark=$((++marks))-$BATS_TEST_NUMBER"
    await 60 grep "mark=$marks-$BATS_TEST_NUMBER" "$LOG"
}

failing_job() {
    echo 'launch = { timeout = "2s"; on_failure = "continue"; };' >"$LAB_DIR/hasty.conf"
    ge_job -u "$1" -S /bin/sh -pe rr 2 -masterq all.q@n2 -v QTETHER_CONFIG="$LAB_DIR/hasty.conf" <<<true
}

@test "whatever one user writes to syslog or sends to the log host counts for nothing" {
    start_sensor
    for text in 'job=1 uid=1' 'job=2 uid=2 sender=2' $'job=3\nsender=3 host=n1 code=link-lost job=4' \
        '@cee:{"uid":5} job=5 @[_UID=5]' "job=6 $(printf 'sender=6 host=n1 code=link-lost %.0s' {1..20})"; do
        blame alice "$text"
    done
    forged='<12>qtether: sender=7 host=n1 code=link-lost job=7'
    lab_on n2 -u alice bash -c 'echo "$0" >/dev/tcp/head/6515
        echo "$0" | timeout 20 openssl s_client -connect head:6515' "$forged" &>/dev/null || true
    lab_on head -u alice logger -t qtether "${forged#*: }"
    blame alice job=8
    assert_equal "$(cut -d' ' -f1 "$LOG" | sort -u)" sender=42001
    assert_sensor 0
    run lab_on head qtether doctor
    assert_matches "$output" "$LOG names each line's sender"
}

@test "one user's failing jobs close no host, and a second user's do" {
    start_sensor
    lab_fault n1 input ip saddr "$(lab_address n2)" tcp dport 6445 reject with tcp reset
    for _ in 1 2; do failing_job alice; done
    await 60 grep "^sender=42001 .*host=n1 code=connect-refused .*job=$job_id " "$LOG"
    assert_sensor 0
    failing_job bob
    lab_heal
    await 60 publishes 2
    await 60 in_alarm all.q@n1
    ge_job -pe fill 4 <<<'cut -d" " -f1,2 "$PE_HOSTFILE"'
    assert_equal "$job_out" 'n2 4'
}

@test "a log that names no sender gives 0, and doctor says why" {
    use_file "$LAB_DIR/messages.n2"
    chmod 644 "$LAB_DIR/messages.n2"
    start_sensor
    blame alice job=1
    blame bob job=2
    await 60 grep "mark=2-$BATS_TEST_NUMBER" "$LAB_DIR/messages.n2"
    assert_sensor 0
    run -1 lab_on head qtether doctor
    assert_matches "$output" 'publishes 0: the last line of .* does not begin with sender=UID'
}

two_senders() {
    printf 'sender=%d qtether[1]: host=n1 code=link-lost job=%d\n' 1 1 2 2
}

@test "a log that a user can write gives 0, and so do the middle of a line and ids with no account" {
    own=$LAB_DIR/own.log
    use_file "$own"
    declare -A told=(['chown 42001']='belongs to' ['chmod g+w']='can be written'
        ['ln -sf messages.n2']='is a symbolic link' [mkfifo]='is not a regular file')
    for spoil in 'chown 42001' 'chmod g+w' 'ln -sf messages.n2' 'mkfifo'; do
        rm -f "$own"
        [[ $spoil == mkfifo ]] || : >"$own"
        $spoil "$own"
        [[ -n ${SENSOR-} ]] || start_sensor
        [[ -L $own || -p $own ]] || two_senders >>"$own"
        assert_sensor 0
        run -1 lab_on head qtether doctor
        assert_contains "$output" "publishes 0: $own ${told[$spoil]}"
    done
    echo quit >&"${SENSOR[1]}"
    wait "$SENSOR_PID" || true
    rm "$own"
    printf 'sender=2 said: ' >"$own"
    start_sensor
    two_senders >>"$own"
    assert_sensor 0
    two_senders >>"$own"
    assert_sensor 2
    printf 'sender=%d qtether[1]: host=n1 code=link-lost job=1\n' 100000 100001 100002 >>"$own"
    assert_sensor 2
}

@test "the sensor reads no user's settings, whoever started execd" {
    mkdir -p "$LAB_DIR/home/bob/.config/qtether"
    echo "sensor = { file = \"$LAB_DIR/bobs.log\"; };" >"$LAB_DIR/home/bob/.config/qtether/qtether.conf"
    start_sensor HOME="$LAB_DIR/home/bob" QTETHER_CONFIG="$LAB_DIR/home/bob/.config/qtether/qtether.conf"
    two_senders >"$LAB_DIR/bobs.log"
    assert_sensor 0
}
