# Test hosts on one Linux machine, for any scheduler. Source this file as root with LAB_NAME set.
#
# Each host has its own network, host name, process table, /etc/hosts, /tmp, /run and /dev/shm,
# and runs munged with the lab's key. All hosts see $LAB_DIR (/var/tmp/$LAB_NAME), which holds the
# homes of alice and bob (bash) and carol (tcsh). With QTETHER_PREFIX set, that prefix's commands
# are in every host's /usr/local/bin.
#
#   $LAB_DIR/etc/             laid over /etc on every host; write here before hosts start
#   $LAB_DIR/env              NAME=VALUE lines for the commands that lab_on runs
#   $LAB_DIR/host/HOST/       that host's hosts file, tmp/ and log

: "${LAB_NAME:?}" "${LAB_DIR:=/var/tmp/$LAB_NAME}"
export LAB_NAME LAB_DIR

lab_die() {
    echo "lab $LAB_NAME: $*" >&2
    exit 1
}

# lab_await WHAT CMD...: poll CMD for up to 120 s.
lab_await() {
    local what=$1 end=$((SECONDS + 120))
    shift
    until "$@" &>/dev/null; do
        ((SECONDS < end)) || lab_die "timed out waiting for $what (logs are under $LAB_DIR)"
        sleep 0.1
    done
}

# lab_on HOST [-u USER] CMD...: run CMD on HOST in a clean environment, as root unless USER is given.
lab_on() {
    local host=$1 user=root home=$LAB_DIR shell=/bin/bash pid drop=() extra
    shift
    if [[ ${1-} == -u ]]; then
        user=$2 home=$LAB_DIR/home/$2 drop=(setpriv --reuid "$2" --regid "$2" --init-groups)
        [[ $user != carol ]] || shell=/bin/tcsh
        shift 2
    fi
    if ! read -r pid 2>/dev/null <"$LAB_DIR/host/$host/pid" ||
        [[ ! /proc/$pid/ns/net -ef /run/netns/$LAB_NAME.$host ]]; then
        echo "lab $LAB_NAME: host $host is not up" >&2
        return 1
    fi
    mapfile -t extra <"$LAB_DIR/env"
    nsenter -t "$pid" -m -u -i -n -p "${drop[@]}" env -i -C "$home" HOME="$home" USER="$user" \
        LOGNAME="$user" SHELL="$shell" TERM=dumb \
        PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin "${extra[@]}" "$@"
}

# lab_hosts: the names of all hosts, in the order in which they were added.
lab_hosts() {
    cut -d' ' -f1 "$LAB_DIR/hosts"
}

# lab_address HOST: its address on eth0.
lab_address() {
    awk -v host="$1" '$1 "" == host { print "10.77.0." $2 }' "$LAB_DIR/hosts"
}

lab_make_users() {
    local entry user home id=42000
    grep -vE '^(alice|bob|carol):' /etc/passwd >"$LAB_DIR/etc/passwd"
    grep -vE '^(alice|bob|carol):' /etc/group >"$LAB_DIR/etc/group"
    for entry in alice:/bin/bash bob:/bin/bash carol:/bin/tcsh; do
        id=$((id + 1)) user=${entry%:*} home=$LAB_DIR/home/${entry%:*}
        echo "$user:*:$id:$id::$home:${entry#*:}" >>"$LAB_DIR/etc/passwd"
        echo "$user:x:$id:" >>"$LAB_DIR/etc/group"
        mkdir -p "$home/.ssh"
        ssh-keygen -qt ed25519 -N '' -f "$home/.ssh/id_ed25519"
        cp "$home"/.ssh/{id_ed25519.pub,authorized_keys}
        chown -R $id:$id "$home"
    done
}

lab_make_etc() {
    local etc=$LAB_DIR/etc
    mkdir -p "$etc"/{ssh,munge}
    echo '127.0.0.1 localhost' >"$etc/hosts"
    printf '%s: files\n' passwd group shadow hosts services protocols >"$etc/nsswitch.conf"
    ssh-keygen -qt ed25519 -N '' -f "$etc/ssh/lab_key"
    echo "* $(<"$etc/ssh/lab_key.pub")" >"$etc/ssh/ssh_known_hosts"
    echo 'BatchMode yes' >"$etc/ssh/ssh_config"
    printf '%s\n' 'HostKey /etc/ssh/lab_key' 'PasswordAuthentication no' 'StrictModes no' \
        >"$etc/ssh/sshd_config"
    (umask 077 && head -c 128 /dev/urandom >"$etc/munge/munge.key")
}

# lab_create: an empty lab with two switches, for eth0 (10.77.0.0/24) and eth1 (10.78.0.0/24).
lab_create() {
    [[ $LAB_NAME =~ ^[A-Za-z0-9_-]+$ ]] || lab_die "a name has letters, digits, - and _ only"
    [[ $LAB_DIR == /* && ! $LAB_DIR =~ ^/(tmp|run|dev/shm)/ ]] ||
        lab_die "LAB_DIR must be absolute and outside /tmp, /run and /dev/shm"
    [[ ! -e $LAB_DIR && ! -e /run/netns/$LAB_NAME ]] || lab_die "it exists; take it down first"
    umask 022
    mkdir -p "$LAB_DIR/bin"
    touch "$LAB_DIR"/{hosts,env}
    if [[ -n ${QTETHER_PREFIX-} ]]; then
        echo "QTETHER_PREFIX=$QTETHER_PREFIX" >"$LAB_DIR/env"
        ln -s "$QTETHER_PREFIX"/bin/{qtether,qtether-rsh} "$LAB_DIR/bin"
    fi
    lab_make_etc
    lab_make_users
    ip netns add "$LAB_NAME"
    printf 'link add name %s up type bridge\n' br0 br1 | ip -n "$LAB_NAME" -batch -
}

# lab_publish ADDRESS NAME...: add a line to /etc/hosts on every host, present and future.
lab_publish() {
    local file
    for file in "$LAB_DIR/etc/hosts" "$LAB_DIR"/host/*/hosts; do
        [[ ! -f $file ]] || echo "$*" >>"$file"
    done
}

# lab_plug HOST OCTET NETWORK: connect HOST to network 0 or 1.
lab_plug() {
    local ns=$LAB_NAME.$1
    ip -n "$LAB_NAME" link add name "p$3-$2" up master "br$3" type veth peer name "eth$3" netns "$ns"
    printf '%s\n' "addr add 10.$((77 + $3)).0.$2/24 dev eth$3" "link set dev eth$3 up" \
        'link set dev lo up' | ip -n "$ns" -batch -
}

# Process 1 of a host. It stays to reap orphans and to hold the namespaces.
lab_host_init() {
    local state=$LAB_DIR/host/$1 pid
    echo "$2" >/proc/sys/kernel/hostname
    mount -t overlay etc -o "lowerdir=$LAB_DIR/etc:/etc" /etc
    mount -t overlay bin -o "lowerdir=$LAB_DIR/bin:/usr/local/bin" /usr/local/bin
    mount --bind "$state/hosts" /etc/hosts
    mount --bind "$state/tmp" /tmp
    mount -t tmpfs shm /dev/shm
    mount -t tmpfs -o mode=755 run /run
    mkdir /run/{sshd,munge}
    read -r pid _ </proc/self/stat # still the outer /proc, so this is the outer pid
    mount -t proc proc /proc
    /usr/sbin/munged --force --num-threads=1 --log-file=/run/munge/log --seed-file=/run/munge/seed
    echo "$pid" >"$state/pid"
    while :; do sleep infinity || :; done
}

# lab_add_host NAME OCTET [HOSTNAME]: start a host at 10.77.0.OCTET, without waiting for it. NAME is
# its canonical name; HOSTNAME, if given, is what hostname(1) says there.
lab_add_host() {
    local host=$1 state=$LAB_DIR/host/$1
    lab_publish "10.77.0.$2" "$host" ${3:+"$3"}
    mkdir -p "$state/tmp"
    chmod 1777 "$state/tmp"
    cp "$LAB_DIR/etc/hosts" "$state/hosts"
    # Grid Engine needs a host to know its own short name.
    [[ $host != *.* ]] || echo "10.77.0.$2 $host ${host%%.*}" >>"$state/hosts"
    echo "$host $2" >>"$LAB_DIR/hosts"
    ip netns add "$LAB_NAME.$host"
    lab_plug "$host" "$2" 0
    # shellcheck disable=SC2016
    setsid -f ip netns exec "$LAB_NAME.$host" unshare -muipf \
        bash -ec '. "$0"; cd /; lab_host_init "$@"' "${BASH_SOURCE[0]}" "$host" "${3:-$host}" \
        </dev/null &>"$state/log"
}

# lab_await_hosts: wait until every host that was added can run commands.
lab_await_hosts() {
    local host
    for host in $(lab_hosts); do
        lab_await "host $host" test -s "$LAB_DIR/host/$host/pid"
    done
}

# lab_second_network HOST...: give each HOST an eth1 at 10.78.0.OCTET, named HOST-net2.
lab_second_network() {
    local host address
    for host; do
        address=$(lab_address "$host")
        lab_plug "$host" "${address##*.}" 1
        lab_publish "10.78.0.${address##*.}" "$host-net2"
    done
}

# lab_start_sshd HOST...: run sshd on port 22. No host has one otherwise.
lab_start_sshd() {
    local host
    for host; do
        lab_on "$host" /usr/sbin/sshd </dev/null &>>"$LAB_DIR/host/$host/log"
        lab_await "sshd on $host" lab_on "$host" test -s /run/sshd.pid
    done
}

# lab_remove_ssh: make ssh and sshd impossible to run on every host.
lab_remove_ssh() {
    local host
    for host in $(lab_hosts); do
        lab_on "$host" sh -c 'mount --bind /dev/null /usr/bin/ssh && mount --bind /dev/null /usr/sbin/sshd'
    done
}

# lab_fault HOST input|output RULE...: add an nftables rule, such as "tcp dport 6445 drop".
lab_fault() {
    local host=$1 hook=$2
    shift 2
    ip netns exec "$LAB_NAME.$host" nft -f - <<RULES
table inet fault {
    chain $hook {
        type filter hook $hook priority 0
        $*
    }
}
RULES
}

# lab_heal [HOST...]: remove the faults of these hosts, or of all.
lab_heal() {
    local host hosts=("$@")
    (($#)) || mapfile -t hosts < <(lab_hosts)
    for host in "${hosts[@]}"; do
        ip netns exec "$LAB_NAME.$host" nft flush ruleset
    done
}

# lab_processes [HOST...]: "HOST UID PID COMMAND" for each process of a lab user or of qtether on
# these hosts, or on all but head. PID is the machine's, for kill(1) outside the lab.
lab_processes() {
    local host pid hosts=("$@")
    (($#)) || mapfile -t hosts < <(lab_hosts | grep -vx head)
    for host in "${hosts[@]}"; do
        read -r pid <"$LAB_DIR/host/$host/pid"
        echo "$(stat -Lc %i "/proc/$pid/ns/pid") $host"
    done | awk '
        NR == FNR { host[$1] = $2; next }
        $1 in host && ($2 > 42000 || $4 ~ /^qtether/) { $1 = host[$1]; $4 = ""; print }
    ' - <(ps -eww -o pidns=,uid=,pid=,comm=,args=)
}

lab_empty_namespace() {
    local pids
    mapfile -t pids < <(ip netns pids "$1")
    ((${#pids[@]})) || return 0
    kill -KILL "${pids[@]}"
    return 1
}

# lab_destroy: end every process in the lab and delete its state. Does nothing without a lab.
lab_destroy() {
    local ns
    [[ -f $LAB_DIR/hosts ]] || return 0
    for ns in $(lab_hosts | sed "s/^/$LAB_NAME./") "$LAB_NAME"; do
        [[ -e /run/netns/$ns ]] || continue
        lab_empty_namespace "$ns" 2>/dev/null || lab_await "the end of $ns" lab_empty_namespace "$ns"
        ip netns delete "$ns"
    done
    lab_await "removal of $LAB_DIR" rm -rf --one-file-system "$LAB_DIR"
}

# lab_close_descriptors: for a lab's command, before it starts daemons. A test runner waits for
# whoever holds its descriptors.
lab_close_descriptors() {
    local path fd
    for path in "/proc/$$/fd"/*; do
        fd=${path##*/}
        ((fd <= 2 || fd == 255)) || exec {fd}>&-
    done
}
