//! The spool as one user sees it. The lab tests it with several.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    time::UNIX_EPOCH,
};

use pintop_record::Spool;
use rustix::process::geteuid;

#[test]
fn a_job_gets_one_private_directory_whatever_its_id() {
    let directory = tempfile::tempdir().unwrap();
    let spool = Spool::at(directory.path());
    let own = directory.path().join(geteuid().as_raw().to_string());
    for (job, name) in [
        ("77", "77"),
        ("../7[1]", "-..-7-1-"),
        ("", "-"),
        ("77", "77"),
    ] {
        assert_eq!(spool.job_directory(job).unwrap(), own.join(name));
    }
    assert_eq!(own.metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_link_in_the_place_of_a_users_directory_is_neither_written_to_nor_read() {
    let [directory, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let taken = directory.path().join(geteuid().as_raw().to_string());
    symlink(elsewhere.path(), &taken).unwrap();
    let spool = Spool::at(directory.path());
    let [first, second] = ["1", "2"].map(|job| spool.job_directory(job).unwrap());
    assert!(first.parent() == second.parent() && !first.starts_with(&taken));
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
    assert_eq!(spool.users().unwrap().count(), 1);
}

#[test]
fn a_spool_in_which_anybody_could_rename_anything_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
    let refused = Spool::at(directory.path()).job_directory("1").unwrap_err();
    assert!(refused.to_string().contains("mode 1777"), "{refused}");
}

#[test]
fn pruning_removes_old_jobs_and_nothing_that_a_link_leads_to() {
    let [directory, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let spool = Spool::at(directory.path());
    let [old, nested, new] = ["1", "2", "3"].map(|job| spool.job_directory(job).unwrap());
    let precious = elsewhere.path().join("precious");
    for file in [&precious, &old.join("a.pintop"), &new.join("a.pintop")] {
        fs::write(file, "").unwrap();
    }
    symlink(&precious, old.join("link")).unwrap();
    symlink(elsewhere.path(), old.with_file_name("4")).unwrap();
    fs::create_dir(nested.join("inner")).unwrap();
    for aged in [&old, &nested, elsewhere.path()] {
        File::open(aged).unwrap().set_modified(UNIX_EPOCH).unwrap();
    }
    let user = spool.users().unwrap().next().unwrap().unwrap();
    let pruned = user.prune(1000.0).unwrap();
    assert!(pruned.removed == 1 && pruned.kept.len() == 1, "{pruned:?}");
    assert!(!old.exists() && new.join("a.pintop").exists() && precious.exists());
}
