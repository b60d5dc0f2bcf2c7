//! Compiles pintop-preload into the shared library that the binary embeds.
//!
//! It is linked against no C library at all, so its few imports carry no symbol version and it
//! loads under any glibc, whichever one built it. Empty stand-ins give it the names of the
//! libraries that it needs.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let out = PathBuf::from(variable("OUT_DIR"));
    let rustc = |name: &str, source: &str, kind: &str| {
        let mut command = Command::new(variable("RUSTC"));
        command.args([
            "--crate-name",
            name,
            source,
            "--crate-type",
            kind,
            "--edition=2024",
            "--target",
            &variable("TARGET"),
        ]);
        command.args([
            "-Copt-level=3",
            "-Cpanic=abort",
            "-Cforce-unwind-tables=yes",
            "-Ccodegen-units=1",
            "--cfg=pintop_embedded",
        ]);
        command
            .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
            .arg("--out-dir")
            .arg(&out);
        command
    };
    let run = |command: &mut Command| {
        assert!(
            command.status().expect("rustc starts").success(),
            "{command:?} failed"
        )
    };
    let shared = ["-Clto=fat", "-Cstrip=debuginfo", "-Clink-arg=-nostdlib"];

    run(&mut rustc("pintop_abi", "../pintop-abi/src/lib.rs", "rlib"));
    let mut preload = rustc("pintop_preload", "../pintop-preload/src/lib.rs", "cdylib");
    preload.args(shared).arg("--extern").arg(format!(
        "pintop_abi={}",
        out.join("libpintop_abi.rlib").display()
    ));

    let empty = out.join("empty.rs");
    fs::write(
        &empty,
        "#![no_std] #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }",
    )
    .unwrap();
    preload.arg("-Clink-arg=-Wl,--no-as-needed");
    // Before glibc 2.34, `dlsym` is in libdl.
    for (name, soname) in [("stand_in_dl", "libdl.so.2"), ("stand_in_c", "libc.so.6")] {
        run(rustc(name, empty.to_str().unwrap(), "cdylib")
            .args(shared)
            .arg(format!("-Clink-arg=-Wl,-soname,{soname}")));
        preload.arg(format!(
            "-Clink-arg={}",
            out.join(format!("lib{name}.so")).display()
        ));
    }
    run(&mut preload);

    let library = fs::read(out.join("libpintop_preload.so")).unwrap();
    let marker = b"pintop_preload_must_not_panic";
    assert!(
        !library.windows(marker.len()).any(|bytes| bytes == marker),
        "pintop-preload has a path that can panic"
    );
    println!("cargo::rerun-if-changed=../pintop-abi/src");
    println!("cargo::rerun-if-changed=../pintop-preload/src");
}
