#!/usr/bin/env bats
# Calls of ssh, rsh and qrsh -inherit give the same with qtether as on a stock PE.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2154

load ../lab/gridengine
load ../lab/twin
load launch

setup_file() {
    LAB_SLOTS=128 ge_start 2 "${transport/pair/builtin}" || return 0
    twin_sshd n1 n2
    twin_pe mpi '$round_robin'
    install_qtether mpi-hooked
    [[ $transport != pair ]] || ge_job -pe mpi-hooked 2 <<<true # which waits for the change to settle
    cat >"$LAB_DIR/home/alice/.bashrc" <<'END'
module() { export LOADED=$2; }
PATH=$HOME/bin:$PATH
END
    printf '%s\n' 'alias module "setenv LOADED \!:2"' >"$LAB_DIR/home/carol/.cshrc"
}

teardown_file() { ge_stop; }
setup() { need_lab; }
teardown() { delete_jobs; }

# What docs/launching.md lists as different is left out here, and so is what differs between any two
# calls. PATH loses the shims and repeats of the job's directories.
TWIN_PRELUDE='plain() {
    sed -E "/^PATH=|^SGE_O_PATH=/ { s,[^:=]*/libexec/qtether/[a-z]*:,,g; s,(/tmp/[^:]*:)+,TMPDIR:, }
        /^(QTETHER_|QRSH_|OMPI_MCA|OMPI_PRTERUN|PRTE_MCA|HYDRA_|I_MPI_|SHLVL=|_=|OLDPWD=)/d
        s/^(SSH_C[A-Z]*|SGE_JOB_SPOOL_DIR|SGE_PE_TASK_ID|SGE_STD...?_PATH|PE|JOB_ID)=.*/\1/" | sort
}
without_job() { grep -vE "^(SGE_|JOB_|PE\$|QUEUE=|ARC=|N(SLOTS|HOSTS|QUEUES)=|TMPDIR=)"; }'

@test "ssh gives a command what sshd does" {
    TWIN_SIDES='hooked wrap' twin -pe mpi 32 -v FROM_QSUB=1 <<'END'
export MINE=1; ssh n2 env | plain | without_job #=> ^MAIL=
export MINE=1; rsh n1 env | plain | without_job #=> ^MAIL=
ssh n2 'set -- $SSH_CONNECTION; echo $1 $3 $4; set -- $SSH_CLIENT; echo $1 $3' #=> ^10.77.0.1 10.77.0.2 22$
ssh n2 'module load gcc; printenv LOADED; echo ${PATH%%:*}' #=> ^gcc$
ssh n2 ssh n1 "'module load gcc; printenv LOADED'" #=> ^gcc$
umask 077; ssh n2 "pwd; umask; id -gn; touch $PWD/made" #=> ^0022$
before=$(ssh n2 ulimit -a); ulimit -S -s 1000 -c 1; [[ $(ssh n2 ulimit -a) == "$before" ]]; echo $? #=> ^0$
ssh n2 'echo $0; ulimit -S -c; no-such-program' #=> ^bash$
ssh n2 'ls /proc/self/fd; trap' 7</dev/null #=> ^3$
ssh -t n2 tty; ssh -qt n2 tty #=> not a tty
echo 'echo $0' | ssh -T n2 '' #=> bash
ssh -n n2 '(sleep 3; echo late) &' #=> ^late$
ssh n2 'kill -KILL $$'; echo $? #=> ^255$
ssh n2 'sh -c "kill -KILL \$\$"; exit' 2>/dev/null; echo $? #=> ^137$
seq 3 | while read -r n; do ssh -n n2 "cat; echo $n"; done #=> ^3$
head -c 3M /dev/zero | ssh n2 cat | cksum #=> 3145728
ssh n2 'cat; echo a; echo b >&2; exit 4' <&- >&- 2>&-; echo $? #=> ^4$
END
}

# The command waits on a FIFO, and so looks at its streams only when its caller has gone.
@test "ssh's command outlives its caller and its reader as under sshd" {
    TWIN_PRELUDE='set -m; ulimit -c 0
    hang_up() {
        mkfifo go
        ssh n2 "cd $PWD; trap \"echo signalled >>log\" HUP INT QUIT TERM USR1; echo up; $2; touch end" >up < <(cat go) &
        await 60 test -s up
        kill -$1 $!; wait $! 2>/dev/null; echo $?
        : >go; await 60 test -e end; cat log
    }'
    twin -pe mpi 2 <<'END'
hang_up TERM 'cat; echo lived >>log' #=> ^lived$
hang_up INT 'cat; echo lived >>log' #=> ^lived$
hang_up HUP 'cat; echo lived >>log' #=> ^lived$
hang_up QUIT 'cat; echo lived >>log' #=> ^lived$
hang_up USR1 'cat; echo lived >>log' #=> ^lived$
hang_up KILL 'cat; sleep 4; echo lived >>log' #=> ^lived$
hang_up KILL '(sleep 5; echo child >>log) & cat; wait' #=> ^child$
hang_up TERM 'cat; yes; echo $? >>log' #=> ^141$
ssh n2 yes | head -1; echo "${PIPESTATUS[@]}" #=> ^255 0$
ssh n2 "yes; echo \$? >$PWD/end; exit 3" | head -1; echo "${PIPESTATUS[@]}" #=> ^3 0$
set -o pipefail; ssh n2 "until [ -e $PWD/left ]; do sleep 0.1; done; echo one" | { exec <&-; touch left; }; echo $? #=> ^0$
ssh n2 'seq 300000 >&2; echo $?' 2>&1 >out | true; cat out #=> ^0$
END
}

@test "qrsh -inherit gives a command what a task gets" {
    TWIN_SIDES='hooked wrap' twin -pe mpi 32 -v FROM_QSUB=1 <<'END'
export MINE=1; qrsh -inherit n2 env | plain #=> ^FROM_QSUB=1$
export MINE=1 FROM_QSUB=2 PATH=/opt:$PATH; qrsh -inherit -V n2 env | plain #=> ^FROM_QSUB=2$
qrsh -inherit n1 printenv NSLOTS NHOSTS JOB_NAME PE_HOSTFILE FROM_QSUB SGE_O_WORKDIR #=> ^petask$
qrsh -inherit -v CUDA_VISIBLE_DEVICES=1 n2 printenv CUDA_VISIBLE_DEVICES #=> ^1$
export CUDA_VISIBLE_DEVICES=1 ROCR_VISIBLE_DEVICES= HOST=db; qrsh -inherit -V n2 printenv {CUDA,ROCR}_VISIBLE_DEVICES HOST #=> ^1$
export TMPDIR=/usr HOME=/usr NSLOTS=1 HOSTNAME=x; qrsh -inherit -V n2 printenv TMPDIR HOME NSLOTS HOSTNAME #=> ^n2$
export TWO=$'a\nb'; qrsh -inherit -V n2 printenv TWO #=> ^a$
umask 077; qrsh -inherit -cwd n2 'pwd; umask; id -gn; touch made' #=> ^0022$
qrsh -inherit n2 'echo $0; ulimit -S -s -c -t -v; no-such-program' #=> ^bash$
qrsh -inherit -nostdin n2 '(sleep 3; echo late) &' #=> ^late$
qrsh -inherit n2 qrsh -inherit n1 printenv HOSTNAME SGE_O_HOST #=> ^n1$
QRSH_WRAPPER=/bin/echo qrsh -inherit n2 'a  b' '$c' #=> ^a  b \$c$
echo '-V -cwd -l h_rt=1:0:0 -v A=1 # -v B=1' >.sge_request; MINE=1 qrsh -inherit n2 'pwd; printenv MINE A B' #=> ^1$
printf -- '-V\n-clear -v A=1\n' >.sge_request; MINE=1 qrsh -inherit -v A=2 n2 printenv MINE A #=> ^2$
qrsh -inherit -v 'A="x,y"' n2 printenv A #=> x
qrsh -inherit -cwd n2 'until [ -e left ]; do sleep 0.1; done; echo one; exit 3' | { exec <&-; touch left; }
    echo "${PIPESTATUS[@]}" #=> ^3 0$
$SGE_BINARY_PATH/qrsh -inherit n2 true; echo $? #=> ^0$
END
}

@test "a backslash in a variable arrives as it is" {
    ! is_ocs || skip "this qrsh turns a backslash and an n into a newline"
    twin -pe mpi 8 <<'END'
export TWO=$'a\nb\\n'; qrsh -inherit -V n2 printenv TWO #=> ^a$
END
}

@test "a job's QRSH_WRAPPER is for its own commands" {
    twin -pe mpi 8 -v QRSH_WRAPPER=/bin/echo <<'END'
qrsh -inherit n2 'a  b' '$c'; qrsh -inherit n1 d; ssh n2 hostname #=> ^a  b \$c$
END
}

@test "a tcsh user's commands get the same, under stock login shells" {
    gelab shells stock
    twin -u carol -pe mpi 32 < <(
        cat <<'END'
ssh n2 env | plain | without_job #=> ^HOST=n2$
ssh n2 'module load gcc' $'\n' printenv LOADED #=> ^gcc$
export MINE=1; qrsh -inherit -V n2 /usr/bin/printenv MINE HOST HOSTNAME TMPDIR #=> ^n2$
qrsh -inherit n2 'echo $0 $shell $?prompt; no-such-program' #=> ^tcsh
END
        "$LAB_TOOLS/twin_calls.py" "${TWIN_SEED:-${#transport}}" "${TWIN_CALLS:-12}" csh
    )
}

@test "generated calls give the same, under stock login shells" {
    gelab shells stock
    twin -pe mpi 64 < <("$LAB_TOOLS/twin_calls.py" "${TWIN_SEED:-1${#transport}}" "${TWIN_CALLS:-30}" sh)
}
