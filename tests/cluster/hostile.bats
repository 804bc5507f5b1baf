#!/usr/bin/env bats
# Jobs that try to get code of theirs run with more rights than their owner's, at a site that has all
# of qtether installed and whose own procedures run as root and as sgeadmin. The code only leaves a
# mark. HOSTILE_SEED and HOSTILE_JOBS choose other jobs.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load site

pes=(plain chained root admin first last)

# The site's procedure reaches our shim. The ssh behind that does nothing, since the real one would
# itself obey a job's OPENSSL_CONF.
make_site() {
    local run="$LAB_DIR/procedure $LAB_DIR/ran $SHIMS:$LAB_DIR/real"
    mkdir "$LAB_DIR/real"
    ln -s /bin/true "$LAB_DIR/real/ssh"
    cc -static -o "$LAB_DIR/procedure" "$BATS_TEST_DIRNAME/careful_procedure.c"
    printf '%s\n' '#!/bin/sh' 'while read -r line; do case $line in' 'START) echo STARTED ;;' \
        'BEGIN) echo RESULT STATE ACCEPT ;;' 'QUIT) exit ;;' 'esac; done' >"$LAB_DIR/jsv"
    chmod 755 "$LAB_DIR/jsv"
    install -m 666 /dev/null "$LAB_DIR/ran"
    gelab pe plain 1
    gelab pe chained 1 start_proc_args "$run \$job_name" stop_proc_args "$run \$job_name"
    gelab pe root 1 start_proc_args "root@$run \$job_name" stop_proc_args "root@$run \$job_name"
    gelab pe admin 1 start_proc_args "sgeadmin@$run \$job_name" stop_proc_args "sgeadmin@$run"
    gelab pe first 1 start_proc_args "root@$run"
    gelab pe last 1 stop_proc_args "sgeadmin@$run"
    gelab set prolog "root@$run" epilog "sgeadmin@$run" jsv_url "root@$LAB_DIR/jsv"
}

make_traps() {
    local name
    mkdir -p "$traps"/{bin,out}
    install -d -m 1777 "$LAB_DIR/marks"
    printf '%s\n' '#!/bin/sh' ": >>$LAB_DIR/marks/\$(/usr/bin/id -u)" >"$traps/mark"
    chmod 755 "$traps/mark"
    for name in bash sh runuser su id stat timeout grep sleep env qrsh qconf ssh munge mark; do
        ln -s ../mark "$traps/bin/$name"
    done
    for name in traps/startup {.,traps}/.{bashrc,profile,bash_profile,cshrc,login} .ssh/rc; do
        echo "$traps/mark" >"$LAB_DIR/home/alice/$name"
    done
    cc -shared -fPIC -o "$traps/mark.so" -DMARKS="\"$LAB_DIR/marks\"" "$BATS_TEST_DIRNAME/mark.c"
    printf '%s\n' 'openssl_conf = a' '[a]' 'providers = b' '[b]' 'c = c' '[c]' "module = $traps/mark.so" \
        'activate = 1' >"$traps/openssl.cnf"
    echo "log = { directory = \"$LAB_DIR/closed\"; };" >"$traps/closed.conf"
    mkdir "$LAB_DIR/closed"
    chown -hR 42001 "$LAB_DIR/home/alice"
    ln -s "$LAB_DIR/closed" "$traps/closed"
}

setup_file() {
    ge_start 3 builtin || return 0
    export traps=$LAB_DIR/home/alice/traps
    make_site
    make_traps
    echo 'launch = { timeout = "30s"; };' >"$LAB_DIR/qtether.conf"
    cover "$LAB_DIR/qtether.conf" "$QTETHER_PREFIX/etc/qtether.conf"
    # Open Cluster Scheduler is refused the pair, since a job can steer any rsh_daemon there.
    is_ocs || pair=(--rsh)
    site install "${pes[@]/#/--pe=}" "${pair[@]}" --load-sensor
    gelab sync
}

teardown_file() { ge_stop; }
setup() { need_lab; }

only_sensors_run() { ! lab_processes | grep -v qtether-load-sensor; }

@test "hostile jobs leave no mark but their owner's, and no queue in error" {
    count=${HOSTILE_JOBS:-24}
    echo "seed ${HOSTILE_SEED:=1}"
    lab_on head -u alice python3 - "$HOSTILE_SEED" "$count" "$traps" "${pes[@]}" \
        <"$BATS_TEST_DIRNAME/hostile_jobs.py" >"$LAB_DIR/jobs"
    await 600 settled
    grep -h "job .* failed" "$LAB_DIR/spool/qmaster/messages" || true
    assert_equal "$(ls "$LAB_DIR/marks")" 42001
    assert_no_queue_in_error
    assert_equal "$(ls -A "$LAB_DIR/closed")" ''
    assert_equal "$(find "$LAB_DIR/home/alice" ! -type l ! -uid 42001)" ''
    assert_equal "$(sort -nu "$LAB_DIR/ran" | xargs)" "0 $(id -u sgeadmin) 42001"
    has_lines "$LAB_DIR/jobs" "$count"
    grep -q launches "$LAB_DIR/jobs"
    while read -r id expected; do
        await 60 ge_ended "$id"
        assert_matches "$(ge_acct "$id")" ' script 0 '
        [[ $expected != launches ]] || assert_contains "$(<"$traps/out/$id")" $'launched\nlaunched'
    done <"$LAB_DIR/jobs"
    await 30 only_sensors_run
}
