//! Where `check --html` writes. `lab/browser` tests what the page shows.

use std::fs;

use crate::{FORMAT_1, check};

#[test]
fn a_page_changes_neither_the_answer_nor_any_file_but_a_page() {
    let directory = tempfile::tempdir().unwrap();
    let [saved, page, lost] = ["saved.json", "page.html", "no/page.html"]
        .map(|name| directory.path().join(name).display().to_string());
    fs::write(&saved, FORMAT_1).unwrap();
    let plain = check(&[&saved]);
    for _ in 0..2 {
        assert_eq!(check(&[&saved, "--html", &page]), plain);
    }
    let printed = check(&[&saved, "--html", "-"]).1;
    assert_eq!(printed, fs::read_to_string(&page).unwrap());
    assert!(printed.contains("<h1>node01 is fit for RDMA jobs</h1>"));

    let (status, answer, _) = check(&[&saved, "--html", &lost]);
    assert_eq!((status, answer), (2, plain.1));
    assert_eq!(check(&[&saved, "--html", &saved]).0, 2);
    assert_eq!(check(&[&saved, "--html", "-", "--json"]).0, 2);
    assert_eq!(fs::read_to_string(&saved).unwrap(), FORMAT_1);
}
