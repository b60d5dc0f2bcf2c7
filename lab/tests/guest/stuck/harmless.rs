//! Looks change nothing in a job, and a healthy job is not called hung.

use pintop_lab::Scratch;

const RESTORE: &str = "sysctl -qw kernel.perf_event_paranoid=3";

#[test]
#[ignore = "stress"]
fn no_call_is_cut_short_and_no_signal_lost_even_if_pintop_is_killed_while_they_poll() {
    let lab = Scratch::new();
    for (paranoid, milliseconds) in [(2, 3), (4, 3), (4, 400)] {
        let said = lab.ok(&format!(
            "sysctl -qw kernel.perf_event_paranoid={paranoid}; rm -f ready.0
            as fragile {milliseconds} & await 'test -e ready.0'; pid=$(pgrep -x fragile)
            for i in $(seq 30); do
              as pintop stuck --for 1s $pid; as timeout -s KILL 1.$((RANDOM % 100)) pintop stuck --for 3s $pid
            done >looks 2>/dev/null
            grep -c 'main (fragile.c' looks; grep TracerPid /proc/$pid/status; {RESTORE}; kill $pid; wait $!"
        ));
        assert!(
            !said.starts_with('0') && said.contains("TracerPid:\t0"),
            "{said}"
        );
    }
}

#[test]
#[ignore = "stress"]
fn lammps_is_never_called_hung_and_gives_the_same_result_while_they_poll() {
    const JOB: &str = "as mpirun -n 2 lmp -in melt -screen none -log";
    let lab = Scratch::new();
    // It runs until the looks are done, and a second run then makes as many steps.
    lab.ok(&format!(
        r#"grep -v '^run\|^thermo' $LAB_CHECKOUT/lab/programs/melt.lammps >start
        printf '%s\n' 'include start' 'thermo_style custom step temp pe' 'thermo_modify format float %.17g' \
          'label again' 'run 50' 'shell touch ready' 'if "$(is_file(enough)) == 0" then "jump SELF again"' >melt
        {JOB} looked & await 'test -e ready'
        for i in $(seq 100); do
          sysctl -qw kernel.perf_event_paranoid=$((i % 2 ? 2 : 4)); as pintop stuck --for 2s; echo "status $?"
        done >looks
        {RESTORE}; touch enough; wait $!
        steps=$(grep -c '^Loop time' looked); sed -i "s/\$(is_file(enough)) == 0/\$(step) < $((steps * 50))/" melt
        {JOB} alone; for log in looked alone; do grep -A2 '^ *Step' $log >$log.result; done
        grep -v '^ ' looks | sed 's/[0-9.]*s\b//' | sort | uniq -c; tail -n1 alone.result"#
    ));
    let looks = lab.read("looks");
    assert_eq!(looks.matches("status 0").count(), 100);
    assert!(!looks.contains("error[") && looks.contains("LAMMPS_NS::"));
    assert!(lab.read("looked.result").len() > 100);
    assert_eq!(lab.read("looked.result"), lab.read("alone.result"));
}
