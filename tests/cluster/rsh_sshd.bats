#!/usr/bin/env bats
# A site that moves from sshd to the rsh pair. The real sshd says what is right.
# Starts first.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load ../lab/syslog

# Each is a change to n2's /etc, where sshd has PAM and Debian's stack.
declare -gA CASES=(
    [session]='printf "%s\n" "alice - memlock 4096" "alice soft nofile 777" "alice hard cpu 50" \
            "alice - priority 3" >security/limits.conf
        echo SITE=here >>environment
        echo "sshd;*;alice;Al0000-2400;floppy" >security/group.conf
        printf "%s\n" "auth optional pam_group.so" "session required pam_umask.so umask=027" >>pam.d/sshd'
    [address]='echo "-:alice:10.77.0.254" >security/access.conf; echo "account required pam_access.so" >>pam.d/sshd'
    [name]='echo "UseDNS yes" >>ssh/sshd_config; echo "account required pam_succeed_if.so rhost = head" >>pam.d/sshd'
    [nologin]='echo "back at noon" >nologin'
    [expired]='sed -i "s/^alice:\*/alice:x/" passwd; echo "alice:*:1:::::2:" >>shadow'
    [no-session]='echo "session required pam_deny.so" >>pam.d/sshd'
    [listed]='echo "AllowGroups root" >>ssh/sshd_config'
    [no-pam]='sed -i /UsePAM/d ssh/sshd_config; echo "account required pam_deny.so" >>pam.d/sshd'
    [no-pam-nologin]='sed -i /UsePAM/d ssh/sshd_config; touch nologin'
)
PROBE='echo in; ulimit -Sl -Sn -St -Ss; ulimit -Hl -Ht; umask; nice; echo "$SITE"; id -G | sed "s/ 5[01][0-9]\{3\}//"'

# change_etc SCRIPT: undo the last change to n2's /etc, and run SCRIPT there.
change_etc() {
    lab_on n2 bash -ec 'cd /etc; rm -f nologin; cp -a /run/first/. .; eval "$0"' "$1"
}

as_alice() {
    lab_on head -u alice timeout 120 "$@" </dev/null
}

on_n2() {
    as_alice qrsh -now n -q all.q@n2 "$@"
}

# try_case NAME: what alice gets.
try_case() {
    change_etc "${CASES[$1]}"
    on_n2 "$PROBE" 2>"$LAB_DIR/said" || echo denied
}

setup_file() {
    local name
    ge_start 2 ssh || return 0
    start_syslog n2
    lab_on n2 bash -ec 'cp -a /etc /run/etc; mount --bind /run/etc /etc; cd /etc
        echo "UsePAM yes" >>ssh/sshd_config
        sed -i "/pam_systemd\|pam_motd/d" pam.d/common-session pam.d/sshd
        touch environment
        mkdir /run/first; cp -a pam.d security ssh environment passwd shadow /run/first'
    for name in "${!CASES[@]}"; do try_case "$name" >"$LAB_DIR/sshd.$name"; done
    lab_on head qtether install gridengine --pe rr "${RSH[@]}"
    gelab sync
}

teardown_file() { ge_stop; }
setup() { need_lab; }

teardown() {
    [[ -n ${LAB_OBSTACLE-} ]] || assert_equal "$(ge qselect -qs E 2>/dev/null)" ''
}

as_under_sshd() {
    assert_equal "$(try_case "$1")" "$(<"$LAB_DIR/sshd.$1")"
}

# denied CASE REASON
denied() {
    assert_equal "$(<"$LAB_DIR/sshd.$1")" denied
    as_under_sshd "$1"
    assert_matches "$(<"$LAB_DIR/said")" "qtether: n2: account-denied: .*alice may not run tasks on this host: .*$2"
}

@test "a task has the limits, groups, variables, umask and niceness that PAM gave it under sshd" {
    assert_matches "$(<"$LAB_DIR/sshd.session")" $'^in\n.* 4096\n.* 777\n.*\n0027\n3\nhere\n42001 25$'
    as_under_sshd session
    await 30 grep -E 'qtether-rsh-session.*: accepted alice from 10.77.0.254:[0-9]+ for .*/active_jobs/' "$LAB_DIR/syslog"
}

@test "whom sshd denied is denied, and told why" {
    denied address 'the account stack of the PAM service sshd says: Permission denied'
    denied nologin 'back at noon'
    denied expired 'account has expired'
    denied no-session 'the session stack'
    denied listed AllowGroups
    denied no-pam-nologin '/etc/nologin exists'
    await 30 grep 'qtether-rsh-daemon.*: denied alice: /etc/nologin exists' "$LAB_DIR/syslog"
}

@test "whom sshd let in is let in" {
    for name in name no-pam; do
        assert_matches "$(<"$LAB_DIR/sshd.$name")" '^in'
        as_under_sshd "$name"
    done
}

@test "a site's own service stands in place of sshd's" {
    change_etc 'touch nologin; printf "%s required pam_permit.so\n" account session >pam.d/qtether-rsh'
    run on_n2 echo in
    lab_on n2 rm /etc/pam.d/qtether-rsh
    assert_equal "$status $output" '0 in'
}

@test "a host that denies a parallel job's owner is named once, and the job lives" {
    change_etc 'touch nologin'
    for starter in direct qrsh; do
        echo "launch = { starter = \"$starter\"; ahead = false; };" >"$LAB_DIR/starter.conf"
        ge_job -pe rr 2 -masterq all.q@n1 -v QTETHER_CONFIG="$LAB_DIR/starter.conf" \
            <<<'qtether-rsh n2 true; echo "status $?"'
        assert_equal "$job_status $job_out" '0 status 255'
        assert_contains "$job_err" 'qtether: n2: account-denied: '
        assert_equal "$(ge_acct "$job_id" | grep -c '^n2 ')" 1
    done
}

@test "PAM lifts nothing that the job was granted" {
    cat >"$LAB_DIR/widen" <<'SCRIPT'
#!/bin/sh
[ "$PAM_TYPE" = open_session ] || exit 0
taskset -p ffffffff $PPID
SCRIPT
    chmod +x "$LAB_DIR/widen"
    change_etc 'printf "alice - %s\n" "as unlimited" "cpu unlimited" "fsize 1000" "priority 0" >security/limits.conf
        echo "session required pam_exec.so '"$LAB_DIR"'/widen" >>pam.d/sshd'
    ge qconf -mattr queue priority 5 all.q
    execd=$(lab_on n2 pgrep -x sge_execd)
    core=$(lab_on n2 taskset -cp "$execd" | grep -oE '[0-9]+$')
    lab_on n2 taskset -acp "$core" "$execd"
    run on_n2 -l h_vmem=1G,h_cpu=500,h_fsize=2M \
        'for flag in v t f; do ulimit -H$flag; done; nice; taskset -cp $$ | sed "s/.*: //"'
    ge qconf -mattr queue priority 0 all.q
    assert_equal "$output" $'1048576\n500\n1000\n5\n'"$core"
}

# The machine's control groups are left alone: n2 gets files in their place, and a stand-in for
# pam_systemd makes the daemon's seem to have changed.
@test "a task goes back to the job's control groups" {
    cat >"$LAB_DIR/move" <<'SCRIPT'
#!/bin/sh
[ "$PAM_TYPE" = open_session ] || exit 0
mount -t tmpfs groups /sys/fs/cgroup
while IFS=: read -r _ kind path; do
    mkdir -p "/sys/fs/cgroup/${kind#name=}$path"
    : >"/sys/fs/cgroup/${kind#name=}$path/cgroup.procs"
done </proc/$PPID/cgroup
echo 0::/user.slice/session.scope >/run/moved
mount --bind /run/moved /proc/$PPID/cgroup
SCRIPT
    chmod +x "$LAB_DIR/move"
    change_etc 'echo "session required pam_exec.so '"$LAB_DIR"'/move" >>pam.d/sshd'
    run -0 on_n2 'find /sys/fs/cgroup -type f -exec cat {} + | uniq -c; wc -l </proc/self/cgroup; ps -o ppid= -p $PPID'
    lab_on n2 umount /sys/fs/cgroup
    read -r -d '' joined pid groups session <<<"$output" || true
    assert_equal "$joined $pid" "$groups $session"
}

@test "PAM's modules get nothing of the job's, and the session is closed" {
    cat >"$LAB_DIR/witness" <<SCRIPT
#!/bin/sh
{
    echo "\$PAM_TYPE \$PAM_USER \$PAM_RHOST \$PWD \$(ps -o tty= -p \$PPID) \$(ulimit -St)"
    env | grep -i 'marker\|SGE'
    ls -l /proc/\$\$/fd /proc/\$PPID/fd/[012] | grep socket
} >>$LAB_DIR/witnessed
exit 0
SCRIPT
    chmod +x "$LAB_DIR/witness"
    change_etc 'printf "%s required pam_exec.so '"$LAB_DIR"'/witness\n" account session >>pam.d/sshd'
    run -0 on_n2 -pty y -l s_cpu=500 -v MARKER=1,SGE_MARKER=1 'echo $MARKER $SGE_MARKER'
    assert_equal "$output" '1 1'
    await 30 grep close_session "$LAB_DIR/witnessed"
    assert_equal "$(<"$LAB_DIR/witnessed")" \
        "$(printf '%s alice 10.77.0.254 / ? unlimited\n' account open_session close_session)"
}

@test "no variable, name or limit of a job steers root or puts a queue in error" {
    ! is_ocs || skip "a job can steer any rsh_daemon here, so the pair is refused"
    change_etc :
    marks=$LAB_DIR/marks alice=$LAB_DIR/home/alice
    mkdir -m 1777 "$marks"
    echo "touch $marks/\$(id -un)" | tee "$alice/.bashrc" >"$alice/mark"
    long=$(printf '%09990d' 0)
    variables="SSH_CLIENT=x,HOME=$alice,BASH_ENV=$alice/mark,ENV=$alice/mark,SHELLOPTS=xtrace,PS4=\$(. $alice/mark)"
    variables+=",LD_DEBUG=libs,LD_DEBUG_OUTPUT=$marks/loader,SGE_A=\$(. $alice/mark),SGE_LONG=${long}LD_DEBUG=libs"
    run -0 on_n2 -v "$variables" -N '`mark`;' 'id -un 2>/dev/null'
    assert_contains "$output" alice
    run on_n2 -A $'x\njob_owner=root\nqsub_gid=0' "touch $marks/owner"
    run on_n2 -wd $'/tmp\nqsub_gid=0\nx=' "touch $marks/group"
    for limit in h_vmem=1k h_stack=1k h_fsize=1 h_data=1k; do
        run on_n2 -l "$limit" true
    done
    assert_equal "$(lab_on n2 find "$marks" -mindepth 1 \( ! -user alice -o ! -group alice \))" ''
    [[ -e $marks/alice ]]
    assert_equal "$(ge qselect -qs E 2>/dev/null)" ''
}

@test "the pair is refused on a release that gives rsh_daemon the job's variables" {
    lab_on head cp /usr/lib/gridengine/qconf "$LAB_DIR/qconf"
    printf '%s\n' '#!/bin/sh' "[ \"\$*\" = -help ] || exec $LAB_DIR/qconf \"\$@\"" 'echo OCS 9.0.8' >"$LAB_DIR/other"
    chmod +x "$LAB_DIR/other"
    lab_on head mount --bind other /usr/lib/gridengine/qconf
    run -1 lab_on head qtether doctor
    assert_contains "$output" "OCS 9.0.8 is not known to keep a job's variables from rsh_daemon"
    run -0 lab_on head qtether install gridengine
    assert_contains "$output" "'qtether uninstall gridengine --rsh' takes the pair out"
    lab_on head qtether uninstall gridengine --rsh
    run ! lab_on head qtether install gridengine --rsh
    assert_contains "$output" '--rsh is refused without --force'
    assert_matches "$(ge qconf -sconf)" 'rsh_daemon +/usr/sbin/sshd -i'
}
