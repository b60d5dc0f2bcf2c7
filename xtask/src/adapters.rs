//! The host's side of the modelled adapters: the process that runs `lab/adapters/firmware.py`, and
//! the options that connect QEMU to it.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};
use xshell::{Shell, cmd};

use crate::{paths::checkout, setup};

/// The PCI slots of the adapters, which `lab/vm/use_adapters` knows too.
const CONNECTX_5_SLOTS: std::ops::Range<u8> = 0x10..0x18;
const CONNECTX_3_SLOT: u8 = 0x18;

pub struct Firmware {
    process: Child,
    /// The guest's memory, which the firmware reads and writes as an adapter would.
    ram: File,
    directory: PathBuf,
    plugin: PathBuf,
}

impl Firmware {
    /// Returns once the firmware listens on its sockets in `directory`.
    pub fn start(sh: &Shell, directory: &Path, memory: &str) -> Result<Self> {
        let sources = checkout().join("lab/adapters");
        let recipe = sh.read_file(sources.join("pci.c"))?;
        let plugin = setup::built("pci", &recipe, |into| {
            let flags = "-O2 -Wall -Wextra -Werror -shared -fPIC".split(' ');
            let compile = cmd!(sh, "cc {flags...} {sources}/pci.c -o {into}/pci.so");
            Ok(compile.quiet().run()?)
        })?;
        let ram = File::from(memfd_create("guest", MemfdFlags::CLOEXEC)?);
        let ram_path = path_of(&ram);
        cmd!(sh, "truncate -s {memory} {ram_path}").quiet().run()?;
        let mut process = Command::new("/usr/bin/python3")
            .arg("-B")
            .args([&sources.join("firmware.py"), directory, &ram_path])
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the adapters' firmware")?;
        let mut said = BufReader::new(process.stdout.take().expect("it is piped"));
        let firmware = Self {
            process,
            ram,
            directory: directory.into(),
            plugin: plugin.join("pci.so"),
        };
        ensure!(
            said.read_line(&mut String::new())? > 0,
            "the adapters' firmware did not start"
        );
        Ok(firmware)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Gives the guest its memory, every adapter, and a serial port to control them through.
    pub fn attach(&self, qemu: &mut Command, memory: &str) {
        let ram = path_of(&self.ram).display().to_string();
        let control = self.directory.join("control").display().to_string();
        let control = control.replace(',', ",,");
        qemu.env("LD_PRELOAD", &self.plugin)
            .env("FIRMWARE_SOCKET", self.directory.join("registers"))
            .args(["-machine", "max-ram-below-4g=2G,memory-backend=ram"])
            .arg("-object")
            .arg(format!(
                "memory-backend-file,id=ram,size={memory},mem-path={ram},share=on"
            ))
            .args(["-chardev", &format!("socket,id=control,path={control}")])
            .args(["-device", "virtserialport,chardev=control,nr=2"]);
        for slot in CONNECTX_5_SLOTS {
            qemu.args(["-device", &format!("connectx-5,addr={slot:x}")]);
        }
        qemu.args(["-device", &format!("connectx-3,addr={CONNECTX_3_SLOT:x}")]);
    }
}

impl Drop for Firmware {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A path by which a child process can open the file.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()).into()
}
