#!/usr/bin/env bats
# qtether run --x11 on local hosts, with a real X server.
# shellcheck disable=SC2016,SC2154

load run
load ../lab/xserver

@test "each host gets a display with a cookie of its own, which goes with the step" {
    need_commands Xvfb xauth xdpyinfo xwd
    mkdir tmp
    cat >rank <<'END'
xdpyinfo | grep -o '321x123 pixels'
xwd -root -silent | tail -c 39000 | cksum >"picture.$QTETHER_RANK" # the header has stray bytes
xauth list | sed 's/.* //' >>cookies
XAUTHORITY=/dev/null xdpyinfo &>/dev/null || echo 'none refused'
XAUTHORITY=$1 xdpyinfo &>/dev/null || echo 'other refused'
END
    TMPDIR=$PWD/tmp run -0 "${WITH_DISPLAY[@]}" bash -ec '
        xauth list "$DISPLAY" | sed "s/.* //" >cookies
        xwd -root -silent | tail -c 39000 | cksum >picture.here
        touch other; for n in {50..60}; do xauth -f other add ":$n" . "$(<cookies)"; done
        timeout 120 qtether run --local-hosts 2 --x11 bash rank "$PWD/other" 3>&-'
    assert_equal "$(sort <<<"$output" | uniq -c | xargs)" '2 321x123 pixels 2 none refused 2 other refused'
    assert_equal "$(sort -u cookies | wc -l) $(cat picture.* | sort -u | wc -l)" '3 1'
    assert_equal "$(ls -A tmp)" ''
}

@test "a display that is missing, dead, closed to us or not to be forwarded starts nothing" {
    need_commands Xvfb xauth
    DISPLAY='' run -125 on 1 --x11 touch started
    assert_contains "$output" 'DISPLAY is not set'
    DISPLAY=nonsense run -125 on 1 --x11 touch started
    assert_contains "$output" 'display nonsense: expected [HOST]:NUMBER'
    DISPLAY=:31999 run -125 on 1 --x11 touch started
    assert_contains "$output" 'display :31999: connect: Connection refused'
    run -125 "${WITH_DISPLAY[@]}" env XAUTHORITY=/dev/null qtether run --local-hosts 1 --x11 touch started 3>&-
    assert_contains "$output" 'the server refused us, and xauth has no cookie for it'
    echo 'launch = { forwards = false; };' >settings
    QTETHER_CONFIG=$PWD/settings run -125 "${WITH_DISPLAY[@]}" qtether run --local-hosts 1 --x11 touch started 3>&-
    assert_contains "$output" 'launch.forwards is off on local1'
    [[ ! -e started ]]
}
