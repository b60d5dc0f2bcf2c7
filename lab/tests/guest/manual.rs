//! The guide's examples, as they stand there.

use pintop_lab::Scratch;

#[test]
fn every_example_in_the_guide_gives_an_answer() {
    let lab = Scratch::new();
    lab.ok("printf '#!/bin/sh\nexec blocks 5 64\n' >app; chmod +x app
            (ulimit -l 64; as refused regions; ulimit -a >ulimit.txt) >slurm-123.out 2>&1; dmesg >dmesg.txt
            as env HOLD=1 exhaust regions 9 >said & await 'grep -q holding said'");
    let blocks = include_str!("../../../docs/guide.md")
        .split("```sh\n")
        .skip(1);
    let examples: Vec<&str> = blocks
        .flat_map(|block| block.split("```").next().unwrap().lines())
        .collect();
    assert!(examples.len() > 10);
    for example in examples {
        let ran = lab.run(&format!(
            "as {}",
            example.replace("PID", "$(pgrep -x exhaust)")
        ));
        let finds_a_problem = ran.status == 1 && ran.stdout.contains("error[");
        assert!(ran.status == 0 || finds_a_problem, "{example}");
        assert!(
            !ran.stdout.is_empty() || !ran.stderr.is_empty(),
            "{example}"
        );
    }
    assert!(lab.read("report.html").contains("<html"));
}
