#!/usr/bin/env bats
# What OpenSSH's clients do against sshd on a stock PE, they do on a hooked one with sshd stopped.
# shellcheck disable=SC2016,SC2034,SC2154

load ../lab/gridengine
load ../lab/twin
load launch

setup_file() {
    LAB_SLOTS=8 ge_start 3 builtin || return 0
    gelab set execd_params ENABLE_ADDGRP_KILL=true # or a stock job's ssh -f would keep its port
    echo 'Subsystem sftp /usr/lib/openssh/sftp-server' >>"$LAB_DIR/etc/ssh/sshd_config"
    twin_sshd n1 n2 n3
    twin_pe mpi '$round_robin'
    install_qtether mpi-hooked
    install -m 644 "$BATS_TEST_DIRNAME"/../{lab/traffic.py,cli/terminal.py} "$LAB_DIR/bin"
    touch "$LAB_DIR/home/alice/.hushlogin"
    echo 'export FROM_PROFILE=yes' >"$LAB_DIR/home/alice/.bash_profile"
}

teardown_file() { ge_stop; }
setup() { need_lab; }
teardown() { delete_jobs; }

prelude() {
    echo "traffic='python3 $LAB_DIR/bin/traffic.py' user='python3 $LAB_DIR/bin/terminal.py'"
    cat <<'END'
started=() strict=-oExitOnForwardFailure=yes
trap 'kill "${started[@]}" 2>/dev/null' EXIT
serve() { $traffic serve .port & started+=($!); await 60 test -e .port; port=$(<.port); rm .port; }
serve_n2() { ssh -f n2 "$traffic serve $PWD/.port" &>/dev/null; await 60 test -e .port; port=$(<.port); rm .port; }
hold() { $traffic hold $1 .held & started+=($!); await 60 test -e .held; }
listens() { ss -Hltn "sport = $1" | grep -q .; }
tree() { mkdir -p 'from/a b'; seq 300000 >from/big; : >from/empty; echo x >'from/a b/$c'; chmod 751 from/big; }
END
}

stop_sshd() {
    local host
    for host; do
        lab_on "$host" sh -c 'test ! -e /run/sshd.pid || kill "$(cat /run/sshd.pid)"'
        await 60 lab_on "$host" test ! -e /run/sshd.pid
    done
}

@test "copies, terminals, logins, -f and forwards need no sshd" {
    TWIN_PRELUDE=$(prelude) TWIN_AT_ONCE=6
    twin_write <<'END'
tree; scp -rp from n2:$PWD/to && scp -r n3:$PWD/to back; diff -r from back; echo $? #=> ^0$
tree; scp -O -rp from n2:$PWD/to && scp -O -r n3:$PWD/to back; diff -r from back; echo $? #=> ^0$
tree; scp n2:$PWD/from/big n3:$PWD/1 && scp -O n2:$PWD/from/big n3:$PWD/2 && scp -R n2:$PWD/from/big n3:$PWD/3; echo $? #=> ^0$
echo mine >f; scp f alice@n2:/tmp/only-n2 && ssh n2 'cat /tmp/only-n2; rm /tmp/only-n2'; ls /tmp/only-n2 #=> ^mine$
scp n2:/no/such .; echo $?; scp -O n2:/no/such .; echo $?; scp /etc/passwd n2:/; echo $? #=> ^1$
tree; printf '%s\n' "cd $PWD" 'put -r from to' 'rename to/big to/moved' 'get to/moved' 'ls -1 to' 'rm nothing' pwd |
    sftp -b - n2; echo $? #=> ^to/moved$
echo pwd | sftp -b - n2 #=> directory: .*alice$
ssh -tt n2 'test -t 0 -a -t 2 -a $SSH_TTY = $(tty) && echo terminal; echo error >&2; stty size; exit 7' </dev/null #=> ^terminal
TERM=vt220 ssh -qtt n2 'echo $TERM $0; kill -KILL $$' </dev/null #=> ^vt220 bash
ssh -tt n2 seq 100000 </dev/null | cksum #=> 688895$
{ await 60 test -e up; printf '\3'; } | ssh -tt n2 "trap 'exit 9' INT; touch $PWD/up; while :; do sleep 0.1; done"; echo " $?" #=> 9$
{ await 60 test -e up; printf '~~a~.\n~b\n'; } | ssh -tt n2 "stty -echo; touch $PWD/up; head -2" #=> ^~a~\.
{ await 60 test -e up; printf '~.'; } | ssh -qtt n2 "touch $PWD/up; cat" 2>/dev/null; echo $? #=> ^255$
ssh -tt n2 "trap 'touch $PWD/hup; exit' HUP; touch $PWD/up; while :; do sleep 0.1; done" </dev/null >/dev/null &
    await 60 test -e up; kill $!; wait $!; echo $?; await 60 test -e hup #=> ^255$
$user ssh -t n2 "QTETHER_HOST=local2 PS1='prompt>' sh" >/dev/null; echo $? #=> ^0$
echo 'echo $0 $FROM_PROFILE; pwd; tty; exit 5' | ssh n2 #=> ^-bash yes$
echo 'echo $0' | ssh -T n2; ssh -n -q n2 #=> ^-bash$
echo 'echo "<$0 $FROM_PROFILE>"; exit 5' | ssh -tt n2 | grep -o '<-.*>'; echo "${PIPESTATUS[1]}" #=> ^<-bash yes>$
{ ssh -f n2 "cat; until [ -e $PWD/go ]; do sleep 0.1; done; echo late; exit 3"; echo $?; touch go; } | cat #=> ^late$
serve; ssh -R 20001:localhost:$port n2 $traffic call 20001 40 100000 #=> ^40 echoed$
serve; ssh -R 20002:127.0.0.1:$port -l alice n2 $traffic call 20002 1 30000000 #=> ^1 echoed$
serve; ssh -R 20003:localhost:$port n2 $traffic stall 20003 #=> ^2 echoed$
serve; ssh $strict -R 0:localhost:$port n2 "until grep -q port $PWD/said; do sleep 0.1; done; $traffic call \$(cut -d' ' -f3 $PWD/said) 2 9" 2>said
    sed -E 's/[0-9]+/N/g' said; rm said #=> ^Allocated port N for remote forward to localhost:N
serve_n2; said=$(ssh -fN $strict -L 20004:localhost:$port n2 2>&1); echo $? $said; $traffic call 20004 8 1000000; $traffic stall 20004 #=> ^8 echoed$
serve; ssh -N -L 20005:localhost:$port -R 20005:localhost:1 n1 2>/dev/null & await 60 listens 20005; kill $!; wait $!; echo $?; listens 20005 #=> ^0$
ssh -N -R 20006:localhost:1 -L 20006:localhost:1 n2 & await 60 listens 20006; await 60 ssh n2 "ss -Hltn sport = 20006 | grep ."
    { ss -Hltn sport = 20006; ssh n2 ss -Hltn sport = 20006; } | awk '{ print $4 }' | sort; kill -HUP $!; wait $!; echo $? #=> ^127.0.0.1:20006$
serve_n2; ssh -L 20007:localhost:$port n2 "until [ -e $PWD/open ]; do sleep 0.1; done; touch $PWD/over; exit 4" & await 60 listens 20007
    exec 7<>/dev/tcp/127.0.0.1/20007; echo one >&7; head -1 <&7; touch open; await 60 test -e over; echo two >&7; head -1 <&7
    exec 7>&-; wait $!; echo $? #=> ^two$
hold 20008; ssh -R 20008:localhost:1 n1 'sleep 1; echo ran'; ssh $strict -R 20008:localhost:1 n1 echo ran; echo $?
    ssh -fN $strict -R 20008:localhost:1 n1; echo $? #=> ^255$
hold 20009; { ssh -L 20009:localhost:1 n2 echo ran; ssh $strict -L 20009:localhost:1 n2 echo ran; echo $?; } 2>&1 | grep -v ^channel_setup #=> ^255$
ssh -R 20010:localhost:1 n2 'cat </dev/tcp/127.0.0.1/20010; echo $?' 2>/dev/null #=> ^0$
END
    twin_start stock -pe mpi 6 && twin_finish stock
    stop_sshd n1 n2 n3
    twin_start hooked -pe mpi 6 && twin_finish hooked
    twin_assert_same hooked
}

@test "a site turns forwards off on a host, whatever the user sets" {
    stop_sshd n1 n2 n3
    echo 'launch = { forwards = false; }; locked = [ "launch.forwards" ];' >"$LAB_DIR/site.conf"
    lab_on n2 mount --bind "$LAB_DIR/site.conf" "$QTETHER_PREFIX/etc/qtether.conf"
    mkdir -p "$LAB_DIR/home/alice/.config/qtether"
    echo 'launch = { forwards = true; };' >"$LAB_DIR/home/alice/.config/qtether/qtether.conf"
    twin_wait "$(twin_submit hooked -pe mpi 6 <<'END'
#!/bin/bash
PATH=$QTETHER_SHIMS:$PATH
ssh -R 20000:localhost:1 n3 echo served
ssh -R 20000:localhost:1 n2 echo served; echo $?
ssh -fNL 20000:localhost:1 n2; echo $?
ssh n2 ssh -L 20000:localhost:1 n3 echo served; echo $?
END
    )"
    assert_equal "$job_out" $'served\n255\n255\n255'
    assert_equal "$(grep -c 'Connection refused' <<<"$job_err")" 3
    assert_equal "$(sed -n 's/^qtether: this call went to the real ssh, because //p' <<<"$job_err")" \
        "$(printf 'launch.forwards is off on %s\n' n2 n2 'this host')"
}

@test "SFTP is served as the host's sshd_config says, or without one" {
    stop_sshd n1 n2 n3
    mkdir -m 1777 "$LAB_DIR/copies"
    while read -r name mode line; do
        echo "$line" >"$LAB_DIR/etc/ssh/$name.conf"
        chmod "$mode" "$LAB_DIR/etc/ssh/$name.conf"
        echo "Include $name.conf" >"$LAB_DIR/etc/ssh/sshd_config"
        twin_wait "$(twin_submit hooked -pe mpi 6 <<END
#!/bin/bash
PATH=\$QTETHER_SHIMS:\$PATH
scp /etc/passwd n2:$LAB_DIR/copies/$name
END
        )"
    done <<'END'
program 644 subsystem = sftp "/usr/lib/openssh/sftp-server" -u 077
internal 644 Subsystem sftp internal-sftp -u 027
unreadable 600 Subsystem sftp /bin/false
END
    assert_equal "$(cd "$LAB_DIR/copies" && stat -c '%n %a' -- * | xargs)" 'internal 640 program 600 unreadable 644'
}
