//! Compiles pintop-preload and pintop-spank into the shared libraries that the binary embeds.
//!
//! They are linked against no C library at all, so their few imports carry no symbol version and
//! they load under any glibc, whichever one built them. Empty stand-ins give them the names of the
//! libraries that they need.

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
    let empty = out.join("empty.rs");
    fs::write(
        &empty,
        "#![no_std] #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }",
    )
    .unwrap();
    let mut needed = vec!["-Clink-arg=-Wl,--no-as-needed".to_owned()];
    // Before glibc 2.34, `dlsym` is in libdl.
    for (name, soname) in [("stand_in_dl", "libdl.so.2"), ("stand_in_c", "libc.so.6")] {
        run(rustc(name, empty.to_str().unwrap(), "cdylib")
            .args(shared)
            .arg(format!("-Clink-arg=-Wl,-soname,{soname}")));
        needed.push(format!("-Clink-arg={}/lib{name}.so", out.display()));
    }
    let abi = format!("--extern=pintop_abi={}/libpintop_abi.rlib", out.display());
    for name in ["preload", "spank"] {
        let sources = format!("../pintop-{name}/src");
        let root = format!("{sources}/lib.rs");
        run(rustc(&format!("pintop_{name}"), &root, "cdylib")
            .args(shared)
            .arg(&abi)
            .args(&needed));
        let library = fs::read(out.join(format!("libpintop_{name}.so"))).unwrap();
        let marker = b"pintop_must_not_panic";
        assert!(
            !library.windows(marker.len()).any(|bytes| bytes == marker),
            "pintop-{name} has a path that can panic"
        );
        println!("cargo::rerun-if-changed={sources}");
    }
    println!("cargo::rerun-if-changed=../pintop-abi/src");
}
