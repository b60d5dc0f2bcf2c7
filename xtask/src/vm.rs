//! The lab: a throw-away virtual machine with a Debian kernel, a Soft-RoCE device and modelled
//! ConnectX adapters. It sees the host's files, discards its own writes, and has no network card.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::{adapters::Firmware, checkout, setup, target};

/// Without what is fast in hardware and slow in emulation: string instructions that go byte by
/// byte, and protections that are switched at every system call.
const PROCESSOR: &str = "max,-la57,-erms,-fsrm,-smap,-pku,-pks";
const KERNEL_OPTIONS: [&str; 4] = [
    "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0",
    // With addresses that are not random, QEMU reuses its translations, and a program starts twice
    // as fast.
    "norandmaps",
    // QEMU 7.2 leaves garbage in the flags after `cmpxchg16b`, and an interrupt just then kills
    // the kernel.
    "clearcpuid=cx16",
    // On a busy host the timer misses the kernel's test of it, and the kernel panics.
    "no_timer_check",
];

/// Tests of `pintop run` rest on its two-second deadline, which plain emulation can miss.
pub fn is_timed(test: &str) -> bool {
    [
        "containers::",
        "mlx4::",
        "mlx5::",
        "own_line::",
        "remedies::",
        "faults::",
        "fit::",
        "limits::",
        "manual::",
        "report::",
        "site::",
        "stress::",
        "tracer::",
    ]
    .iter()
    .any(|module| test.starts_with(module))
}

#[derive(Clone, clap::Args)]
pub struct Machine {
    #[arg(long, default_value = "6.12", value_parser = ["6.1", "6.12"])]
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
}

impl Machine {
    pub fn on(kernel: &str) -> Self {
        Self {
            kernel: kernel.into(),
            memory: "8G".into(),
            timeout: 5400,
            counted: false,
            single: false,
        }
    }

    pub fn for_tests(self, filter: &str) -> Self {
        Self {
            counted: self.counted || filter.split(' ').any(is_timed),
            ..self
        }
    }

    /// Runs a command as root, shows its output, and returns its status.
    pub fn run(&self, sh: &Shell, stage: &Path, command: &str) -> Result<u8> {
        self.run_into(sh, stage, command, &mut io::stdout())
    }

    pub fn run_into(
        &self,
        sh: &Shell,
        stage: &Path,
        command: &str,
        output: &mut impl Write,
    ) -> Result<u8> {
        let scripts = checkout().join("lab/vm");
        let recipe = sh.read_file(scripts.join("kernel"))? + &sh.read_file(scripts.join("init"))?;
        let series = &self.kernel;
        let kernel = setup::built(&format!("linux-{series}"), &recipe, |directory| {
            let _inside = sh.push_dir(directory);
            Ok(cmd!(sh, "bash {scripts}/kernel {series} {scripts}/init")
                .quiet()
                .run()?)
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
        let out = target().join("lab-out");
        fs::create_dir_all(&out)?;

        let quoted = |path: &Path| path.display().to_string().replace(',', ",,");
        let share = |path: &Path, tag: &str| {
            format!(
                "local,path={},mount_tag={tag},security_model=none,multidevs=remap",
                quoted(path)
            )
        };
        let firmware = Firmware::start(sh, job.path(), &self.memory)?;
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu
            // One emulation thread: with several, the guest kernel sometimes dies while patching
            // its own code.
            .args(
                "-accel tcg,thread=single -nodefaults -nic none -display none -no-reboot"
                    .split(' '),
            )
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
            .args([
                "-cpu",
                PROCESSOR,
                "-m",
                &self.memory,
                "-append",
                &KERNEL_OPTIONS.join(" "),
            ])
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
            .args(["-virtfs", &(share(Path::new("/"), "host") + ",readonly=on")])
            .args([
                "-virtfs",
                &share(job.path(), "job"),
                "-virtfs",
                &share(&out, "out"),
            ])
            .stdin(Stdio::null());
        firmware.attach(&mut qemu, &self.memory);
        let mut qemu = qemu.spawn().context("cannot start QEMU")?;

        let (mut printed, started) = (File::open(file("out"))?, Instant::now());
        loop {
            let ended = qemu.try_wait()?.is_some();
            let relayed = io::copy(&mut printed, output).and_then(|_| output.flush());
            if ended {
                break;
            }
            if relayed.is_err() || started.elapsed().as_secs() > self.timeout {
                qemu.kill()?;
            }
            sleep(Duration::from_millis(100));
        }
        match fs::read_to_string(file("status")) {
            Ok(status) => Ok(status.trim().parse()?),
            Err(_) => {
                let console =
                    String::from_utf8_lossy(&fs::read(file("console")).unwrap_or_default())
                        .into_owned();
                bail!(
                    "the guest crashed or ran past {} s; its console:\n{console}",
                    self.timeout
                )
            }
        }
    }
}
