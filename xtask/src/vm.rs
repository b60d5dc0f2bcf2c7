//! The lab: a throw-away virtual machine with a Debian kernel, a Soft-RoCE device and modelled
//! ConnectX adapters. It sees the host's files, discards its own writes, and has no network card.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, getpriority_process, setpriority_process};
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::{
    adapters::Firmware,
    paths::{checkout, lab_out},
    setup,
};

/// Without what is fast in hardware and slow in emulation: string instructions that go byte by
/// byte, and protections that are switched at every system call.
const PROCESSOR: &str = "max,-la57,-erms,-fsrm,-smap,-pku,-pks";
/// With pointer authentication by a cipher that is quick to emulate, and without long vectors.
const ARM_PROCESSOR: &str = "max,pauth-impdef=on,sve=off,sme=off";
/// With pages of 4 KiB and of 16 KiB. Debian has no kernel with pages of 64 KiB.
pub const ARM_KERNELS: [&str; 2] = ["6.12-arm64", "6.12-arm64-16k"];
const KERNEL_OPTIONS: [&str; 4] = [
    "console=ttyAMA0 console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0",
    // With addresses that are not random, QEMU reuses its translations, and a program starts twice
    // as fast.
    "norandmaps",
    // QEMU 7.2 leaves garbage in the flags after `cmpxchg16b`, and an interrupt just then kills
    // the kernel.
    "clearcpuid=cx16",
    // On a busy host the timer misses the kernel's test of it, and the kernel panics.
    "no_timer_check",
];

#[derive(Clone, clap::Args)]
pub struct Machine {
    #[arg(long, default_value = "6.12", value_parser = ["6.1", "6.12", "6.12-arm64", "6.12-arm64-16k"])]
    pub kernel: String,
    #[arg(long, default_value = "8G")]
    pub memory: String,
    /// Seconds
    #[arg(long, default_value_t = 1800)]
    pub timeout: u64,
    /// Makes a busy guest's clock count its instructions, so that deadlines hold however slow the
    /// host is
    #[arg(long)]
    pub counted: bool,
    /// One processor instead of two
    #[arg(long)]
    pub single: bool,
    /// Runs the two processors at the same time. The guest's kernel then sometimes dies while it
    /// patches its own code
    #[arg(skip)]
    pub parallel: bool,
    /// Leaves out the modelled adapters
    #[arg(skip)]
    pub only_soft_roce: bool,
}

impl Machine {
    pub fn on(kernel: &str) -> Self {
        Self {
            kernel: kernel.into(),
            memory: "8G".into(),
            timeout: 5400,
            counted: false,
            single: false,
            parallel: false,
            only_soft_roce: false,
        }
    }

    pub fn is_arm(&self) -> bool {
        ARM_KERNELS.contains(&&*self.kernel)
    }

    /// Runs a command as root, shows its output, and returns its status.
    pub fn run(&self, sh: &Shell, stage: &Path, command: &str) -> Result<u8> {
        let (mut guest, started) = (self.boot(sh, stage, command)?, Instant::now());
        while started.elapsed().as_secs() <= self.timeout
            && let Some(bytes) = guest.more_output()?
        {
            io::stdout().write_all(&bytes)?;
            io::stdout().flush()?;
        }
        match fs::read_to_string(guest.job.path().join("status")) {
            Ok(status) => Ok(status.trim().parse()?),
            Err(_) => bail!(
                "the guest crashed or ran past {} s; its console:\n{}",
                self.timeout,
                guest.console()
            ),
        }
    }

    /// Starts a guest that runs a command as root.
    pub fn boot(&self, sh: &Shell, stage: &Path, command: &str) -> Result<Guest> {
        let scripts = checkout().join("lab/vm");
        let recipe = sh.read_file(scripts.join("kernel"))? + &sh.read_file(scripts.join("init"))?;
        let (series, arm) = (
            &self.kernel,
            self.is_arm().then(|| arm_root(sh)).transpose()?,
        );
        let kernel = setup::built(&format!("linux-{series}"), &recipe, |directory| {
            let _inside = sh.push_dir(directory);
            let arm = &arm;
            Ok(
                cmd!(sh, "bash {scripts}/kernel {series} {scripts}/init {arm...}")
                    .quiet()
                    .run()?,
            )
        })?;

        let job = tempfile::tempdir()?;
        let file = |name: &str| job.path().join(name);
        for script in ["boot", "firmware", "use_adapters"] {
            fs::copy(scripts.join(script), file(script))?;
        }
        fs::write(
            file("command"),
            format!("{}\n{command}\n", sh.read_file(scripts.join("prelude.sh"))?),
        )?;
        for (name, path) in [
            ("stage", stage),
            ("cwd", checkout()),
            ("kernel", &kernel),
            ("stacks", &setup::cache()?),
            ("out", Path::new("")),
        ] {
            fs::write(file(name), path.as_os_str().as_encoded_bytes())?;
        }
        let out = lab_out();
        fs::create_dir_all(&out)?;

        let quoted = |path: &Path| path.display().to_string().replace(',', ",,");
        let share = |path: &Path, tag: &str| {
            format!(
                "local,path={},mount_tag={tag},security_model=none,multidevs=remap",
                quoted(path)
            )
        };
        rustix::fs::mkfifoat(rustix::fs::CWD, file("in"), 0o600.into())?;
        let start_firmware = || Firmware::start(sh, job.path(), &self.memory);
        let firmware = (!self.only_soft_roce && arm.is_none())
            .then(start_firmware)
            .transpose()?;
        let mut qemu = match &arm {
            Some(arm) => {
                let mut qemu = Command::new("qemu-system-aarch64");
                let files = share(&arm.join("root"), "arm") + ",readonly=on";
                qemu.args(["-machine", "virt", "-cpu", ARM_PROCESSOR, "-virtfs", &files]);
                qemu
            }
            None => {
                let mut qemu = Command::new("qemu-system-x86_64");
                qemu.args(["-cpu", PROCESSOR]);
                qemu
            }
        };
        let threads = if self.parallel { "multi" } else { "single" };
        qemu.args(["-accel", &format!("tcg,thread={threads}")])
            .args("-nodefaults -nic none -display none -no-reboot".split(' '))
            .args(
                ["-icount", "shift=1,sleep=on"]
                    .iter()
                    .filter(|_| self.counted),
            )
            // With that clock, Linux 6.1 never gets its second processor up.
            .args([
                "-smp",
                if self.single || self.counted && self.kernel == "6.1" {
                    "1"
                } else {
                    "2"
                },
            ])
            .args(["-m", &self.memory, "-append", &KERNEL_OPTIONS.join(" ")])
            .args([
                "-kernel".as_ref(),
                kernel.join("vmlinuz").as_os_str(),
                "-initrd".as_ref(),
                kernel.join("initrd").as_os_str(),
            ])
            .args(["-serial", &format!("file:{}", file("console").display())])
            // Output goes through a file, because QEMU drops what a slow reader does not take.
            .args([
                "-device",
                "virtio-serial-pci",
                "-chardev",
                &format!("file,id=out,path={}", quoted(&file("out"))),
            ])
            .args(["-device", "virtserialport,chardev=out"])
            .args([
                "-chardev",
                &format!("pipe,id=in,path={}", quoted(&file("in"))),
            ])
            .args(["-device", "virtserialport,chardev=in,nr=3"])
            .args(["-virtfs", &(share(Path::new("/"), "host") + ",readonly=on")])
            .args([
                "-virtfs",
                &share(job.path(), "job"),
                "-virtfs",
                &share(&out, "out"),
            ])
            .stdin(Stdio::null());
        if let Some(firmware) = &firmware {
            firmware.attach(&mut qemu, &self.memory);
        }
        let qemu = qemu.spawn().context("cannot start QEMU")?;
        if self.counted {
            // Such a guest can wait for a core without missing a deadline, and other tests cannot.
            let _ =
                setpriority_process(Some(Pid::from_child(&qemu)), getpriority_process(None)? + 3);
        }
        Ok(Guest {
            // Also for reading, or opening it would wait for QEMU.
            input: File::options().read(true).write(true).open(file("in"))?,
            output: File::open(file("out"))?,
            qemu,
            firmware,
            job,
        })
    }
}

/// Debian's files for Arm, which the guest lays over the host's.
fn arm_root(sh: &Shell) -> Result<PathBuf> {
    setup::packages(sh, "qemu-system-arm")?;
    let script = checkout().join("lab/vm/arm_root");
    setup::built("arm-root", &sh.read_file(&script)?, |directory| {
        let _inside = sh.push_dir(directory);
        Ok(cmd!(sh, "bash {script} {ARM_KERNELS...}").quiet().run()?)
    })
}

/// A running guest, which ends when this is dropped.
pub struct Guest {
    qemu: Child,
    firmware: Option<Firmware>,
    input: File,
    output: File,
    job: TempDir,
}

impl Guest {
    /// Sends a line to the guest's third serial port.
    pub fn send(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.input, "{line}")?)
    }

    /// What the command prints in the next moment, or `None` once the guest has ended.
    pub fn more_output(&mut self) -> Result<Option<Vec<u8>>> {
        sleep(Duration::from_millis(50));
        let (has_ended, mut bytes) = (self.qemu.try_wait()?.is_some(), Vec::new());
        self.output.read_to_end(&mut bytes)?;
        Ok((!has_ended || !bytes.is_empty()).then_some(bytes))
    }

    pub fn console(&self) -> String {
        let bytes = fs::read(self.job.path().join("console")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// What the guest and its adapters have cost the host so far.
    pub fn cpu_time(&self) -> Duration {
        let ticks = |pid: u32| -> Option<u64> {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
            user_and_system.map(|it| it.parse::<u64>().ok()).sum()
        };
        let firmware = self.firmware.as_ref().and_then(|it| ticks(it.pid()));
        let ticks = ticks(self.qemu.id()).unwrap_or(0) + firmware.unwrap_or(0);
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}
