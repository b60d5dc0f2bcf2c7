//! The judge would work with any list of causes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pintop_core::Cause;

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|it| files(it.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn the_judge_names_no_cause() {
    let files = files(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/judge"));
    assert!(files.len() > 10);
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        assert!(!text.contains("causes::"), "{file:?} reaches into causes/");
        let words: Vec<&str> = text.split(|it: char| !it.is_alphanumeric()).collect();
        for cause in Cause::ALL {
            let (variant, id) = (format!("{cause:?}"), format!("\"{cause}\""));
            assert!(
                !words.contains(&&*variant) && !text.contains(&id),
                "{file:?} names {cause}"
            );
        }
    }
}
