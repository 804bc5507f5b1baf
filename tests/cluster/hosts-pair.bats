#!/usr/bin/env bats
# Sites with awkward names, queues and networks, and jobs that cannot work.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load launch

setup_file() {
    start_cluster || return 0
    gelab add node2-ib=node2 w.1.example.org w.2.example.org y.example.org
    gelab pe bare '$round_robin'
    gelab pe loose '$round_robin' control_slaves FALSE
    install_qtether rr fill
}

teardown_file() { ge_stop; }
setup() { need_lab; }

teardown() {
    delete_jobs
    [[ -n ${LAB_OBSTACLE-} ]] || lab_heal
}

# settings TEXT: write a settings file, and print the option that gives it to a job.
settings() {
    local file=$LAB_DIR/settings.$BATS_TEST_NUMBER
    printf '%b' "$1" >"$file"
    echo "QTETHER_CONFIG=$file"
}

@test "a host whose hostname differs from its name in the host file has one agent" {
    for first in n1 node2-ib; do
        run_script 'for name in node2-ib node2; do qrsh -inherit $name "echo \$(hostname) \$(pgrep -x qtether-agent)"; done | uniq -c
            ssh node2-ib ssh node2 ssh n1 hostname' -pe rr 2 -q all.q@n1,all.q@node2-ib -masterq "all.q@$first"
        assert_matches "$job_out" $'^ *2 node2 [0-9]+\nn1$'
    done
}

@test "run -w and -x know a host by its hostname, and by a name that only host_aliases has" {
    printf '%s\n' '# unique name first' 'node2-ib node2,second;other' 'n2 outsider' >"$LAB_DIR/sge/default/common/host_aliases"
    run_script 'for words in "-w $(hostname)" "-x $(hostname)" "-w other" "-x second,outsider"; do
            qtether run $words hostname
        done
        qtether run -w outsider true || echo $?' -pe rr 2 -q all.q@n1,all.q@node2-ib -masterq all.q@node2-ib
    rm "$LAB_DIR/sge/default/common/host_aliases"
    assert_equal "$(xargs <<<"$job_out")" 'node2 n1 node2 n1 125'
    assert_contains "$job_err" 'outsider: host-not-granted'
}

@test "a unique short name, any letter case or an address works, and an ambiguous name is refused" {
    run_script 'for name in w.1.example.org w.2.example.org W.2.Example.ORG y 10.77.0.10; do
            qrsh -inherit $name hostname
        done
        qrsh -inherit w hostname || echo $?' -pe rr 4 -masterq all.q@n1 -q 'all.q@n1,all.q@*.example.org'
    assert_equal "$(xargs <<<"$job_out")" "w.1.example.org w.2.example.org w.2.example.org y.example.org w.1.example.org 255"
    assert_matches "$job_err" 'qtether: w: host-not-granted: .*ambiguous.*w\.[12]\.example\.org, w\.[12]\.example\.org'
}

@test "ssh to a namesake in another domain is not taken for the job's host" {
    lab_publish 10.77.0.3 n2.elsewhere.example
    lab_publish 10.77.0.2 n2.cluster.example
    run_script 'mkdir $TMPDIR/bin; printf "#!/bin/sh\necho real \$1\n" >$TMPDIR/bin/ssh; chmod +x $TMPDIR/bin/ssh
        PATH=$QTETHER_SHIMS:$TMPDIR/bin:$PATH
        ssh n2.cluster.example hostname; ssh n2.elsewhere.example hostname' -pe rr 2 -q all.q@n1,all.q@n2
    assert_equal "$job_out" $'n2\nreal n2.elsewhere.example'
}

@test "a host in two queues has the slots of both, and one agent" {
    gelab queue small.q n1,n2 slots 2
    gelab queue extra.q n2 slots 2
    run_script 'grep -c ^n2 $PE_HOSTFILE
        qtether run -n 6 sh -c "echo \$QTETHER_HOST \$PPID" | sort | uniq -c | awk "{ print \$1, \$2 }"
        ' -pe fill 6 -q small.q,extra.q -masterq small.q@n1
    ge qconf -dq small.q -dq extra.q
    assert_equal "$job_out" $'2\n2 n1\n4 n2'
}

@test "a master with two networks is reached by the one that works, or by the one preferred" {
    gelab network n1 n3
    peers='for host in n2 n3; do
        qrsh -inherit $host "ss -Htnp state established | grep pid=\$PPID, | grep -o \"10\.7[78]\.0\.1\b\""; done'
    run_script "$peers" -pe rr 3 -q all.q@n1,all.q@n2,all.q@n3 -masterq all.q@n1 \
        -v "$(settings 'link = { subnets = "10.78.0.0/24"; };')"
    assert_equal "$job_out" $'10.77.0.1\n10.78.0.1'
}

@test "a site confines every listener to its subnet and ports, whatever the user sets" {
    lab_on n1 ip link show eth1 || gelab network n1 n3
    printf '%s\n' 'link = { ports = "40000-40099"; subnets = "10.78.0.0/24"; confine = true; };' \
        'locked = [ "link.ports", "link.subnets", "link.confine" ];' >"$LAB_DIR/site.conf"
    lab_on n1 mount --bind "$LAB_DIR/site.conf" "$QTETHER_PREFIX/etc/qtether.conf"
    cat >"$LAB_DIR/call.py" <<'END'
import socket, sys
host, port = sys.argv[2].split(":")
with socket.create_connection((host, int(port)), 60, (sys.argv[1], 0)) as call:
    try:
        call.sendall(b"\x16")
        sys.exit(len(call.recv(1)))
    except ConnectionError:
        pass
END
    run_script 'qrsh -inherit n3 true
        open=$(ss -Hltnp | awk "/\"qtether-/ { print \$4 }")
        sed "s/400[0-9][0-9]$/PORT/" <<<"$open" | sort -u
        for place in $open; do timeout 8 python3 '"$LAB_DIR"'/call.py 10.77.0.1 $place; done' \
        -pe rr 2 -q all.q@n1,all.q@n3 -masterq all.q@n1 \
        -v "$(settings 'link = { ports = "any"; subnets = "0.0.0.0/0"; confine = false; };')"
    lab_on n1 umount "$QTETHER_PREFIX/etc/qtether.conf"
    assert_equal "$job_out" 10.78.0.1:PORT
}

@test "control_slaves FALSE is named, without retries" {
    ge_job -pe loose 8 < <(script 'qtether wrap qrsh -inherit $slave true')
    assert_equal "$job_status" 255
    assert_matches "$job_err" '^qtether: [^ ]+: task-refused: '
    assert_contains "$job_err" control_slaves
    assert_equal "$(grep -c '^qtether: ' <<<"$job_err")" 1
    refute_contains "$job_err" attempts
}

@test "a host that does not come up gives a report within launch.timeout, and never exit 0" {
    job_id=$(ge_submit -pe bare 2 -q all.q@n1,all.q@n4 -masterq all.q@n1 \
        -v "$(settings 'launch = { timeout = "12s"; };')" \
        < <(script 'qtether run -n 3 true || echo "placement $?"
            echo up; await 120 test -e cut; timeout 60 qtether wrap qrsh -inherit n4 true'))
    await 120 ge_printed "$job_id" up
    lab_fault n4 input ip saddr 10.77.0.1 drop
    touch "$LAB_DIR/home/alice/cut"
    ge_wait "$job_id"
    assert_contains "$job_out" "placement 125"
    assert_equal "$job_status" 255
    assert_matches "$job_err" $'qtether: n4: connect-timeout: [^\n]+\n  step: +[^\n]+\n  task: +not started'
    assert_no_processes
}

# with_host_file TEXT QSUB_ARGS...: launch from n1 to n2, in a job whose host file holds TEXT.
with_host_file() {
    job_id=$(ge_submit -pe bare 2 -q all.q@n1,all.q@n2 -masterq all.q@n1 "${@:2}" < <(script '
        echo $PE_HOSTFILE >path.$JOB_ID; await 120 test ! -e path.$JOB_ID
        qtether wrap qrsh -inherit n2 hostname'))
    await 120 test -s "$LAB_DIR/home/alice/path.$job_id"
    printf '%b' "$1" >"$(<"$LAB_DIR/home/alice/path.$job_id")"
    rm "$LAB_DIR/home/alice/path.$job_id"
    ge_wait "$job_id"
}

@test "a malformed host file or setting gives the file, the line and what was expected" {
    with_host_file 'n1 1 all.q@n1 UNDEFINED\r\n\r\nn2 many all.q@n2 UNDEFINED'
    assert_equal "$job_status" 255
    assert_matches "$job_err" '^qtether: .*/pe_hostfile:3: expected a number of slots'

    with_host_file 'n1 1\nn2 1\n' -v "$(settings '\nlaunch = { timeout = 30; };\n')"
    assert_equal "$job_status" 255
    assert_matches "$job_err" "settings\.$BATS_TEST_NUMBER:2: .*launch\.timeout.*expected"
}

@test "a host file and settings with a BOM, CRLF, tabs and no last newline read as clean ones" {
    with_host_file '\0357\0273\0277n1\t1\tall.q@n1\r\n\r\nn2\t1' \
        -v "$(settings '\0357\0273\0277launch = {\r\n\r\n\ttimeout = "100s";\r\n};')"
    assert_equal "$job_status $job_out" "0 n2"
}
