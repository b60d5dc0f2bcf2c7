use super::*;

fn assert_exact(lab: &Scratch, command: &str, source: &str) -> Value {
    let maps = json(lab, command);
    let (found, registered) = (
        addresses(&maps),
        sorted(lab.read("registered").lines().map(str::to_owned)),
    );
    assert!(
        found == registered,
        "{source}: found {} of {}; {}",
        found.len(),
        registered.len(),
        maps["check"]
    );
    assert_eq!(
        (maps["source"].as_str(), maps["check"]["status"].as_str()),
        (Some(source), Some("adds-up"))
    );
    maps
}

/// Of 30,000, one context has more than the kernel will list.
pub fn exact_after_churn(environment: &str, count: u64) {
    let lab = Scratch::new();
    let pid = start(&lab, &format!("as {environment} regions churned {count}"));
    assert_eq!(lab.read("registered").lines().count() as u64, count);
    assert_exact(&lab, &format!("as pintop maps {pid}"), "memory");
    assert_exact(&lab, &format!("as pintop maps {pid} --pause"), "pause");
    assert!(lab.ok(&format!("as pintop maps {pid}")).lines().count() < 30);

    let process = &json(&lab, "as pintop ps")["processes"][0];
    let counts =
        ["mr_count", "qp_count", "context_count"].map(|name| process[name].as_u64().unwrap());
    assert_eq!(
        (counts, process["bounds"].to_string()),
        ([count, 4, 3], "{}".into())
    );
    end(&lab, pid);
}

const JEMALLOC: &str = "LD_PRELOAD=libjemalloc.so.2";

#[test]
fn exactly_what_churn_left_under_glibc_on_both_kernels() {
    exact_after_churn("", 30_000);
}

#[test]
fn exactly_what_churn_left_under_jemalloc_on_both_kernels() {
    Scratch::new().ok(&format!("{JEMALLOC} grep -q jemalloc /proc/self/maps"));
    exact_after_churn(JEMALLOC, 3_000);
}

#[test]
#[ignore = "stress"]
fn exactly_the_100_000_that_churn_left_under_either_allocator() {
    exact_after_churn("", 100_000);
    exact_after_churn(JEMALLOC, 100_000);
}

#[test]
fn each_kind_of_memory_is_named_and_all_of_the_charge_explained_on_both_kernels() {
    let lab = Scratch::new();
    lab.ok("sysctl vm.nr_hugepages=2");
    let pid = start(&lab, "as regions kinds");
    let maps = assert_exact(&lab, &format!("as pintop maps {pid}"), "memory");
    let text = lab.ok(&format!("as pintop maps {pid}"));
    end(&lab, pid);
    lab.ok("sysctl vm.nr_hugepages=0");

    let describe = |region: &Value| {
        let (blocks, word) = (region["length"].as_u64().unwrap() >> 16, |name: &str| {
            region[name].as_str().unwrap_or("-")
        });
        format!(
            "{blocks} {} {} {}",
            word("kind"),
            word("mapping"),
            word("device")
        )
    };
    let expected = [
        "1 mr heap rxe0",
        "2 mr anonymous rxe0",
        "2 mr anonymous rxe0",
        "3 mr huge-pages rxe0",
        "4 mr shared-memory rxe0",
        "5 mr file rxe0",
        "6 mr stack rxe0",
        "7 mr unmapped rxe0",
        "8 io-uring anonymous -",
        "9 mlock anonymous -",
    ];
    assert_eq!(
        sorted(list(&maps["regions"]).iter().map(describe)),
        expected
    );
    let bytes = |name: &str| maps[name].as_u64().unwrap();
    assert_eq!(
        (bytes("charged_bytes"), bytes("locked_bytes")),
        (bytes("pinned_bytes"), 9 << 16)
    );
    assert_eq!(bytes("charged_bytes") - bytes("unique_bytes"), 2 << 16);
    assert!(text.contains("128 KiB is charged again"));
}

#[test]
fn a_record_that_cannot_be_found_is_owned_up_to_and_a_pause_finds_it() {
    let lab = Scratch::new();
    let pid = start(&lab, "as regions hidden 10");
    let maps = json(&lab, &format!("as pintop maps {pid}"));
    assert_eq!(
        (addresses(&maps).len(), &maps["check"]["status"]),
        (9, &"mismatch".into())
    );
    let text = lab.ok(&format!("as pintop maps {pid}"));
    for part in [
        "pinned in 10 MRs",
        "DOES NOT ADD UP: found 9 MRs, but the kernel counts 10",
        "use --pause",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert_exact(&lab, &format!("as pintop maps {pid} --pause"), "pause");
    end(&lab, pid);
}

#[test]
fn a_process_whose_first_thread_has_exited_is_still_seen() {
    let lab = Scratch::new();
    let pid = start(&lab, "as regions leaderless 10");
    lab.ok(&format!("await 'grep -q zombie /proc/{pid}/status'"));
    assert_exact(&lab, &format!("as pintop maps {pid}"), "memory");
    let paused = assert_exact(&lab, &format!("as pintop maps {pid} --pause"), "memory");
    assert!(
        paused["obstacles"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("first thread has exited")
    );
    assert_eq!(
        json(&lab, "as pintop ps")["processes"][0]["pinned_bytes"],
        10 * 4096
    );
    end(&lab, pid);
}

#[test]
fn where_addresses_are_refused_lengths_are_shown_with_the_reason() {
    let lab = Scratch::new();
    let pid = start(&lab, "as RDMAV_FORK_SAFE=1 regions plain 10");
    let yama = lab.run(&format!(
        "sysctl -q kernel.yama.ptrace_scope=1; as pintop maps {pid} >&2; as pintop maps {pid} --pause --json
         sysctl -q kernel.yama.ptrace_scope=0"
    ));
    let stranger = json(
        &lab,
        &format!("setpriv --reuid 65534 --regid 65534 --clear-groups pintop maps {pid}"),
    );
    let yama = yama.json();
    for (maps, reason) in [
        (&yama, "ptrace_scope is 1"),
        (&stranger, "belongs to tester"),
    ] {
        assert_eq!(
            (maps["source"].as_str(), maps["check"]["status"].as_str()),
            (Some("netlink"), Some("unchecked"))
        );
        assert_eq!(list(&maps["obstacles"]).len(), 1);
        assert!(
            maps["obstacles"][0]["reason"]
                .as_str()
                .unwrap()
                .contains(reason)
        );
        let regions = list(&maps["regions"]);
        assert!(
            regions.len() == 10
                && regions
                    .iter()
                    .all(|mr| mr["address"].is_null() && mr["length"] == 4096)
        );
    }
    let marked = list(&yama["fork_protected"])
        .iter()
        .map(|range| format!("{} {}", range["address"].as_str().unwrap(), range["length"]));
    assert_eq!(
        sorted(marked),
        sorted(lab.read("registered").lines().map(str::to_owned))
    );
    end(&lab, pid);
}

#[test]
#[ignore = "stress"]
fn a_traced_rank_has_one_row_for_each_call_path() {
    let lab = Scratch::new();
    let text = lab.ok(
        "(as mpirun -n 2 pintop run -- resting; echo $? >status) >log 2>&1 &
         until [[ -e resting.0 && -e resting.1 || -s status ]]; do nap; done
         as pintop maps $(pgrep -nx resting)",
    );
    assert!(text.contains("`pintop run`") && text.contains("adds up"));
    assert_eq!(
        ["> MPI_Init >", "> MPI_Sendrecv >"].map(|call| text.matches(call).count()),
        [1, 1]
    );
    finish(&lab);
}

#[test]
fn under_pintop_run_the_table_gives_call_sites() {
    let lab = Scratch::new();
    let pid = start(&lab, "as pintop run -- regions plain 50");
    let maps = assert_exact(&lab, &format!("as pintop maps {pid}"), "trace");
    let site = &maps["sites"][maps["regions"][0]["site"].as_u64().unwrap() as usize];
    assert!(
        site["call_path"].as_str().unwrap().contains("regions.c:"),
        "{site}"
    );
    assert!(
        lab.ok(&format!("as pintop maps {pid}"))
            .contains("REGISTERED BY")
    );
    end(&lab, pid);
}

#[test]
fn a_dmabuf_region_has_an_offset_and_no_address_or_charge() {
    let lab = Scratch::new();
    let pid = start(&lab, "as regions dmabuf 3");
    let maps = json(&lab, &format!("as pintop maps {pid}"));
    let text = lab.ok(&format!("as pintop maps {pid}"));
    end(&lab, pid);
    let offsets = list(&maps["regions"])
        .iter()
        .map(|it| (it["dmabuf_offset"].as_u64(), it["address"].is_null()));
    assert_eq!(
        offsets.collect::<Vec<_>>(),
        [(Some(0x2000), true), (None, false), (None, false)]
    );
    assert_eq!(maps["charged_bytes"], 8192);
    assert!(text.contains("offset 0x2000") && !text.contains("unmapped"));
}
