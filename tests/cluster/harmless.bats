#!/usr/bin/env bats
# An install harms no site: what it refuses, what it keeps closed, and what doctor sees go wrong.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load site

setup_file() {
    ge_start 3 builtin || return 0
    cat >"$LAB_DIR/jsv" <<'SCRIPT'
#!/bin/bash
while read -r line; do
    case $line in
    START) verdict=ACCEPT && echo STARTED ;;
    'PARAM l_hard '*h_rt*) verdict=REJECT ;;
    BEGIN) echo "RESULT STATE $verdict" ;;
    QUIT) exit ;;
    esac
done
SCRIPT
    chmod 755 "$LAB_DIR/jsv"
    dump >"$LAB_DIR/before"
}

teardown_file() { ge_stop; }

setup() {
    need_lab
    state=$LAB_DIR/sge/default/common/qtether
    libexec=$QTETHER_PREFIX/libexec/qtether
}

teardown() { clear_site; }

# copy_prefix: a copy in the prefix's place, for a test to spoil. Its path outside is $copy.
copy_prefix() {
    copy=$(mktemp -d "$LAB_DIR/prefix.XXXXXX")
    cp -a "$QTETHER_PREFIX/." "$copy"
    cover "$copy" "$QTETHER_PREFIX"
}

# refused PART [OPTION...]: an install is refused with PART, and has changed nothing.
refused() {
    run -125 site install --pe rr "${@:2}"
    assert_contains "$output" "$1"
    [[ ! -e $state ]]
    refute_contains "$(ge qconf -sp rr -sconf)" qtether
}

# fails PART: doctor fails, and one of its failures has PART.
fails() {
    doctor --no-jobs n1
    assert_equal "$status" 1
    assert_contains "$(grep ^failure <<<"$found")" "$1"
}

# unhook PE STAGES
unhook() {
    lab_on head SGE_SINGLE_LINE=1 qconf -sp "$1" | sed -E "s/^(($2)_proc_args).*/\1 NONE/" >"$LAB_DIR/pe"
    ge qconf -Mp pe
}

passes() {
    doctor --no-jobs n1
    assert_equal "$status" 0
}

@test "a prefix that a user can change or cannot enter is refused unless forced" {
    copy_prefix
    for part in '' /libexec /libexec/qtether/qtether-jsv /share/qtether/jsv-relay.sh /etc/qtether.conf; do
        chown 42001 "$copy$part"
        refused "$QTETHER_PREFIX$part belongs to alice"
        chown 0 "$copy$part"
        chmod g+w "$copy$part"
        refused "$QTETHER_PREFIX$part can be written by its group"
        chmod g-w "$copy$part"
    done
    chmod 1777 "$copy/libexec/qtether/shims"
    refused 'shims can be written by every user'
    chmod 755 "$copy/libexec/qtether/shims"

    mv "$copy/libexec" "$LAB_DIR/home/bob"
    ln -s "$LAB_DIR/home/bob/libexec" "$copy"
    refused "$LAB_DIR/home/bob belongs to bob"
    rm "$copy/libexec" && mv "$LAB_DIR/home/bob/libexec" "$copy"

    refused "$LAB_DIR/home/bob belongs to bob" --state-dir "$LAB_DIR/home/bob/state"
    lab_on head -u bob mkdir /tmp/made
    refused '/tmp/made belongs to bob' --state-dir /tmp/made

    chmod 750 "$copy/bin"
    refused "$QTETHER_PREFIX/bin is closed to other users (mode 750)"
    run -0 site install --pe rr --force
    assert_contains "$output" "Note: every user's jobs run qtether's programs: $QTETHER_PREFIX/bin is closed"
}

@test "the admin user may own what root never runs" {
    copy_prefix
    sed 's/^admin_user.*/admin_user sgeadmin/' "$LAB_DIR/sge/default/common/bootstrap" >"$LAB_DIR/bootstrap"
    chown -R sgeadmin "$copy"
    refused "$QTETHER_PREFIX belongs to sgeadmin"
    cover "$LAB_DIR/bootstrap" "$LAB_DIR/sge/default/common/bootstrap"
    site install --pe rr --dry-run
    is_ocs || refused "root runs the rsh pair's daemon" --rsh
    refused 'root runs the load sensor' --load-sensor
    gelab set jsv_url "root@$LAB_DIR/jsv"
    run -125 site install --pe rr
    gelab set jsv_url none
    assert_contains "$output" 'root runs the JSV'
}

@test "a job's limits and libraries put no queue in error where the site had no procedure" {
    site install --pe rr
    home=$LAB_DIR/home/alice
    lab_on head -u alice sh -c 'mkdir -p lib && echo junk >lib/libtinfo.so.6 && head -c 3M /dev/zero >big.log'
    for request in '-l h_fsize=1M -v LC_ALL=xx_YY.UTF-8,SHLVL=9999' '-l h_fsize=1M,h_vmem=4,h_data=4,h_stack=4' \
        "-l h_fsize=1M -v QTETHER_CONFIG=$home/big.log" "-v LD_LIBRARY_PATH=$home/lib"; do
        read -ra words <<<"$request"
        ids+=("$(ge -u alice qsub -terse -pe rr 2 -b y -shell no -j y -o big.log "${words[@]}" /bin/true)")
    done
    await 120 settled
    assert_no_queue_in_error
    for id in "${ids[@]}"; do
        await 60 ge_ended "$id"
        assert_matches "$(ge_acct "$id")" ' script 0 0 '
    done
}

@test "a state directory is found again after the site has replaced the JSV, and after a partial uninstall" {
    gelab set jsv_allowed_mod N,o
    dump >"$LAB_DIR/before"
    site install --queue all.q --state-dir "$LAB_DIR/state"
    gelab set jsv_url "$LAB_DIR/jsv"
    site install
    assert_matches "$(ge qconf -sconf | grep ^jsv_allowed_mod)" ' N,o$'
    id=$(ge -u alice qsub -terse -h -pe 'qtether-r*' 2 -b y true)
    run -0 site uninstall
    assert_equal "$(grep -o 'PE .* stays on its queues' <<<"$output")" 'PE qtether-rr stays on its queues'
    ge qdel "$id"
    site uninstall
    gelab set jsv_url none
    assert_as_before
    [[ ! -e $LAB_DIR/state ]]
}

@test "no user's lock holds up an uninstall, and a manager's does" {
    site install --pe rr
    lab_on head -u alice flock "${state%/*}" flock "$state" flock "$state/gridengine.json" \
        sh -c 'touch locked; until [ -e unlock ]; do sleep 0.1; done' 3>&- &
    await 30 test -e "$LAB_DIR/home/alice/locked"
    run -125 lab_on head flock "$state/lock" qtether uninstall gridengine
    assert_contains "$output" 'another install or uninstall'
    run site uninstall
    touch "$LAB_DIR/home/alice/unlock"
    wait $!
    assert_equal "$status" 0
    assert_as_before
}

@test "qalter stays free beside our JSV alone, and cannot bypass one that the site adds later" {
    site install --pe rr
    id=$(ge -u alice qsub -h -terse -pe rr 2 -b y true)
    ge -u alice qalter -l h_rt=60 -q all.q -soft -l h_rt=9 -q all.q -pe rr 4 -v A=1 -r y "$id"
    passes

    gelab set jsv_url "$LAB_DIR/jsv"
    fails "jsv -: users can bypass the site's JSV with qalter"
    assert_contains "$found" "failure jsv -: jsv_url is '$LAB_DIR/jsv' and no longer qtether's"
    site install
    passes
    run ! ge -u alice qalter -l h_rt=70 "$id"
    assert_contains "$output" jsv_allowed_mod
    run -1 ge -u alice qsub -h -l h_rt=70 -b y true

    site uninstall
    assert_contains "$(ge qconf -sconf)" "$LAB_DIR/jsv"
    gelab set jsv_url none
    assert_as_before
}

# qmaster is played here, so that the job pauses after the forged BEGIN, as a busy qmaster may.
@test "lines forged in a job's arguments leave no answer behind for the next job" {
    site install --pe rr
    run -0 python3 - "$state/qtether-relay" <<'PYTHON'
import select, subprocess, sys
relay = subprocess.Popen(sys.argv[1], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def send(*lines):
    relay.stdin.write("".join(line + "\n" for line in lines).encode())
def until(word):
    while not relay.stdout.readline().startswith(word):
        pass
send("START")
until(b"STARTED")
send("PARAM CMDARG0 x", "PARAM N x", "BEGIN")
select.select([relay.stdout], [], [])
send("START", "PARAM pe_name rr", "PARAM N job", "BEGIN")
until(b"RESULT")
relay.stdin.close()
print("left:", relay.stdout.read())
PYTHON
    assert_equal "$output" "left: b''"
}

@test "doctor fails on each thing that was installed and no longer holds" {
    give_the_sensor_a_log
    site install --pe rr --pe fill "${RSH[@]}" --load-sensor
    site install --queue all.q
    passes
    assert_contains "$found" 'ok jsv -: '
    assert_contains "$found" 'ok rights -: '
    assert_contains "$found" 'note rsh-pair n1: was not tried'

    unhook rr stop
    unhook fill 'start|stop'
    ge qconf -dattr queue pe_list qtether-rr all.q
    ge qconf -dattr queue pe_list qtether-fill all.q
    ge qconf -dp qtether-fill
    echo '# edited' >>"$state/qtether-relay"
    gelab set load_sensor none rsh_daemon builtin
    fails 'hooks rr: stop_proc_args no longer runs the hook'
    for part in 'hooks fill: start_proc_args no longer' 'hooks qtether-rr: is no longer offered on the queue all.q' \
        'hooks qtether-fill: this PE no longer exists' "jsv -: $state/qtether-relay is not the JSV" \
        'load-sensor -: load_sensor no longer names' 'first-hop -: rsh_daemon no longer names'; do
        assert_contains "$found" "failure $part"
    done
    site install --pe fill "${RSH[@]}" --load-sensor
    passes

    copy_prefix
    chmod o+w "$copy/libexec/qtether"
    fails "rights -: every user's jobs run qtether's programs: $libexec can be written by every user"
    chmod o-w "$copy/libexec/qtether"
    rm "$copy"/libexec/qtether/qtether-{pe-hook,rsh-daemon,load-sensor,jsv,leader}
    fails "hooks rr: $libexec/qtether-pe-hook: No such file"
    for name in rsh-daemon load-sensor jsv leader; do
        assert_contains "$(grep ^failure <<<"$found")" "$libexec/qtether-$name: No such file"
    done
    uncover
    give_the_sensor_a_log
    mv "$state/qtether-relay" "$LAB_DIR"
    fails 'jsv -: qmaster accepts no job without'
    site install
    passes
    site uninstall
    assert_as_before
}

@test "doctor tries the pair on each host, names the one without munged, and shows tasks' limits" {
    site install --pe rr "${RSH[@]}"
    gelab sync
    doctor
    assert_equal "$status" 0
    assert_equal "$(grep -cE '^ok rsh-pair n[123]: ' <<<"$found")" 3
    assert_matches "$found" 'note limits n2: a task gets memlock [0-9u][^,]*, stack .*, nofile [0-9]+'

    lab_on n2 mv /run/munge /run/munge.away
    ge qmod -d all.q@n3
    doctor
    ge qmod -e all.q@n3
    lab_on n2 mv /run/munge.away /run/munge
    assert_equal "$(awk '$2 == "rsh-pair" || $1 == "failure" && $4 != "OCS" { print $1, $2, $3 }' <<<"$found")" \
        $'ok rsh-pair n1:\nfailure rsh-pair n2:\nwarning rsh-pair n3:'
    assert_no_queue_in_error
    await 60 no_jobs
}
