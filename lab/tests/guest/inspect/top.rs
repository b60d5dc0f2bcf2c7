use super::*;

/// `shows TEXT` waits for it on the screen; `restored` waits until the shell has its terminal back
/// as it was.
const TMUX: &str = r##"
    set -e
    t() { as SHELL=/bin/sh tmux -S tmux -f /dev/null "$@"; }
    shows() { await "t capture-pane -p | grep -qE '$1'" || { t capture-pane -p >&2; false; }; }
    open() { t new -d -x 80 -y 24 bash --norc; t send 'stty -g >before' Enter; await '[[ -s before ]]'; }
    restored() {
      await '[[ $(t display -p "#{alternate_on}#{cursor_flag}") == 01 ]]'
      rm -f after; t send 'stty -g >after' Enter; await '[[ -s after ]]'; cmp before after
    }
"##;

#[test]
fn it_fits_follows_resizes_opens_a_rank_and_warns_early() {
    let lab = Scratch::new();
    let pid = start(
        &lab,
        "ulimit -l 400000; as SLURM_JOB_ID=77 PMI_RANK=3 regions growing 4",
    );
    let screen = lab.ok(&format!(
        r#"{TMUX}
        open; t send 'pintop top -i 0.3 --warn-after 4s' Enter
        shows 'at this rate, rank 3 on node01 runs out of'; t capture-pane -p
        t capture-pane -pe | grep -qE $'\e''\[(33|38;5;3)m'
        t resize-window -x 130 -y 30; shows 'PINNED +LOCKED +MRS +QPS +CQS'
        await '[[ $(t capture-pane -p | sed -n 30p) == *"q quit"* ]]'
        t send s; shows 'sort: locked'
        t send / nothing Enter; await '! t capture-pane -p | grep -q "slurm 77"'
        t send Escape; shows 'slurm 77'
        t send Down Enter; shows 'pid {pid} .regions, rank 3. has'; shows 'is charged again'
        t send a; shows '0x[0-9a-f]+ +65,536 +rxe0 +anonymous'
        t send '?'; shows 'fold or unfold'
        t send q; restored"#
    ));
    assert!(screen.lines().last().unwrap().contains("q quit") && screen.lines().count() == 24);
    let row = screen
        .lines()
        .find(|line| line.contains(&format!("{pid} regions")))
        .unwrap();
    assert!(
        row.contains("memlock") && row.contains('▁') && row.contains('█'),
        "{row}"
    );
    assert!(
        screen
            .lines()
            .any(|line| line.starts_with("rxe0") && line.contains("of 524,287"))
    );
    end(&lab, pid);
}

#[test]
fn the_warning_about_a_traced_process_names_the_call_site_that_grows() {
    let lab = Scratch::new();
    let pid = start(&lab, "ulimit -l 400000; as pintop run -- regions growing 4");
    lab.ok(&format!(
        "{TMUX}
        open; t send 'pintop top -i 0.5 --warn-after 4s' Enter
        shows 'at this rate'; shows 'growing in pid {pid}: [0-9,]+ x 64 KiB'; shows 'regions.c:[0-9]+'; t capture-pane -p
        t send q; restored"
    ));
    end(&lab, pid);
}

#[test]
fn a_traced_jobs_registrations_show_in_top_and_in_the_metrics() {
    let lab = Scratch::new();
    let pid = start(&lab, "as pintop run -- regions plain 1234");
    let screen = lab.ok(&format!(
        "{TMUX}
        open; t resize-window -x 160 -y 30; t send 'pintop top -i 0.5' Enter
        shows 'REGS +REG TIME'; shows '1,234 .* 1,234 '; t capture-pane -p
        t send q; restored"
    ));
    assert!(screen.contains(&format!("{pid} regions")));
    let metrics = lab.ok(
        "pintop export 2>/dev/null & await 'curl -s 127.0.0.1:9746/metrics | grep ^pintop_job_registration >found'; cat found",
    );
    let value = |name: &str| -> f64 {
        let line = metrics.lines().find(|it| it.starts_with(name)).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    };
    assert_eq!(value("pintop_job_registrations"), 1234.0);
    assert!(value("pintop_job_registration_seconds") > 0.0);
    end(&lab, pid);
}

#[test]
fn the_terminal_is_restored_however_it_ends_and_no_color_is_respected() {
    let lab = Scratch::new();
    let pid = start(&lab, "ulimit -l 4096; as regions plain 1000");
    let screen = lab.ok(&format!(
        r#"{TMUX}
        top() {{ t send "$1" Enter; shows 'q quit'; }}
        signal() {{ kill -$1 "$(pgrep -x pintop -P "$(t display -p '#{{pane_pid}}')")"; }}
        open
        top 'NO_COLOR=1 pintop'; t capture-pane -pe; t send C-c; restored
        for name in TERM INT HUP QUIT; do top 'pintop top'; signal $name; restored; done
        top 'pintop top'; t send C-z; restored; top fg; t send '?'; shows 'fold or unfold'
        shell=$(t display -p '#{{pane_pid}}'); top=$(pgrep -x pintop -P $shell)
        t kill-server; await "! grep -qs 'State:.[RSD]' /proc/$top/status""#
    ));
    assert!(screen.contains("memlock 98%") && screen.contains("\x1b[1m"));
    assert!(
        !screen.contains("38;5")
            && ["31m", "32m", "33m"]
                .iter()
                .all(|colour| !screen.contains(colour))
    );
    end(&lab, pid);
}
