# own_dev_log HOST: make its /dev/log a link to /run/dev-log. The lab's hosts share the machine's
# /dev, so it gets a /dev of its own.
# shellcheck disable=SC2016
own_dev_log() {
    lab_on "$1" sh -ec '[ ! -d /run/dev ] || exit 0
        mkdir /run/dev /run/new-dev
        mount --make-rprivate /dev
        mount --rbind /dev /run/dev
        ln -s /run/dev/* /run/new-dev
        ln -sf /run/dev-log /run/new-dev/log
        mount --bind /run/new-dev /dev'
}

# start_syslog HOST: from now on, what HOST logs is added to $LAB_DIR/syslog.
start_syslog() {
    own_dev_log "$1"
    # On stdin, since a host has its own /tmp and the checkout may be there.
    lab_on "$1" setsid -f python3 - <"$(dirname "${BASH_SOURCE[0]}")/syslog_sink.py" >>"$LAB_DIR/syslog" 2>&1 3>&-
    lab_await "syslog on $1" grep -qx "listening on $1" "$LAB_DIR/syslog"
}
