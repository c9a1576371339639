# See main.go. A shell has no listen mode.
mode=$1
shift
handle_signal() {
	echo "launcher received $1" >&3
	case $mode$1 in forward2 | forward15) kill "-$1" "$child" ;; esac
}
if [ "$mode" != default ]; then
	trap 'handle_signal 1' HUP
	trap 'handle_signal 2' INT
	trap 'handle_signal 10' USR1
	trap 'handle_signal 15' TERM
fi
env --default-signal=INT "$@" &
child=$!
echo launcher ready >&3
until wait; do :; done
