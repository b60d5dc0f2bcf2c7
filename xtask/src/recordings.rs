//! `lab/recordings`: one file for each slow test that can be replayed on the host.
//! `lab/src/recording.rs` writes and reads what is in them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{
    paths::{checkout, lab_out, path_with},
    setup,
};

const SUFFIX: &str = ".json.gz";

fn directory() -> PathBuf {
    checkout().join("lab/recordings")
}

fn stem(test: &str) -> String {
    test.replace("::", ".")
}

fn file(test: &str) -> PathBuf {
    directory().join(stem(test) + SUFFIX)
}

/// The names of the tests that have a recording.
pub fn tests() -> Result<Vec<String>> {
    let mut tests = Vec::new();
    for entry in fs::read_dir(directory())? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        tests.extend(name.strip_suffix(SUFFIX).map(|it| it.replace('.', "::")));
    }
    tests.sort();
    Ok(tests)
}

/// Returns the file that the guest is to write the test's recording to.
pub fn start(test: &str) -> Result<String> {
    let name = format!("recordings/{}", stem(test));
    fs::create_dir_all(lab_out().join("recordings"))?;
    let _ = fs::remove_file(lab_out().join(&name));
    Ok(format!("/run/out/{name}"))
}

/// Moves what the test recorded, if anything, into the checkout, without this machine's paths.
pub fn keep(sh: &Shell, test: &str) -> Result<()> {
    let Ok(text) = fs::read_to_string(lab_out().join("recordings").join(stem(test))) else {
        return Ok(());
    };
    let text = text
        .replace(&*setup::cache()?.to_string_lossy(), "/opt/lab")
        .replace(&*checkout().to_string_lossy(), "/src/pintop");
    let packed = cmd!(sh, "gzip -9n").stdin(text).quiet().output()?;
    Ok(sh.write_file(file(test), packed.stdout)?)
}

/// Runs each of those tests on the host, against its recording.
pub fn replay(sh: &Shell, stage: &Path, tests: &[String]) -> Result<()> {
    let (unpacked, mut failed) = (tempfile::NamedTempFile::new()?, Vec::new());
    for test in tests {
        let file = file(test);
        fs::write(&unpacked, cmd!(sh, "gzip -dc {file}").output()?.stdout)?;
        let ran = cmd!(sh, "{stage}/guest --include-ignored --exact {test}")
            .env("LAB_REPLAY", unpacked.path())
            .env("PATH", path_with(stage))
            .ignore_status()
            .output()?;
        let output = String::from_utf8_lossy(&ran.stdout);
        // A recording whose test is gone passes no test.
        if output.contains("test result: ok. 1 passed") {
            println!("ok     replay of {test}");
        } else {
            println!("{output}FAILED replay of {test}");
            failed.push(test.as_str());
        }
    }
    ensure!(failed.is_empty(), "failed:\n  {}", failed.join("\n  "));
    Ok(())
}
