# shellcheck shell=bash
# Runs the tests that xtask asks for, each in a process of its own, and says when each has ended.
exec 5<"$(echo /dev/vport*p3)"
status=0
while printf '\nlab: ready after status %s\n' $status && read -ra request <&5; do
  # A test of the tracer turns random addresses on.
  echo 0 >/proc/sys/kernel/randomize_va_space
  env "${request[@]}" 5<&-
  status=$?
done
