#!/bin/sh
# Runs each test of the compiled end-to-end suite as a process of its own, and so in a network namespace
# of its own. The tests mostly wait, so two run at a time. Each one's output is printed when it ends.
#
# Usage: e2e-clusters.sh TEST_BINARY
set -eu
suite=$1
cd "$(dirname "$0")/../test/e2e"

if [ $# = 2 ]; then
	output=$("$suite" -test.v -test.timeout 40m -test.run "^$2\$" 2>&1) && status=0 || status=1
	printf '%s\n' "$output"
	exit "$status"
fi

# The longest tests start first, so that both lanes end at about the same time.
longest='TestSafeToOperate TestThreeNodes'
# This one's failover comes closest to the time that the manual promises, so no other cluster may boot beside it.
alone='TestControlPlaneBehindOctavia'

all=$("$suite" -test.list '^Test')
for name in $longest $alone; do
	echo "$all" | grep -qx "$name" || { echo "$0 names $name, which the suite does not have." >&2 && exit 1; }
done
rest=$(echo "$all" | grep -vxF "$(echo "$longest $alone" | tr ' ' '\n')")

status=0
echo "$longest $rest" | xargs -n 1 -P 2 ../../scripts/e2e-clusters.sh "$suite" || status=1
echo "$alone" | xargs -n 1 ../../scripts/e2e-clusters.sh "$suite" || status=1
exit "$status"
