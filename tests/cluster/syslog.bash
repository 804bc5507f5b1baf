# start_syslog HOST: from now on, what HOST logs is added to $LAB_DIR/syslog.
start_syslog() {
    # On stdin, since a host has its own /tmp and the checkout may be there.
    lab_on "$1" setsid -f python3 - <"$BATS_TEST_DIRNAME/syslog_sink.py" >>"$LAB_DIR/syslog" 2>&1 3>&-
    await 60 grep -qx "listening on $1" "$LAB_DIR/syslog"
}
