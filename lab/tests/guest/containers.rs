//! Under Podman, the line that pintop prints makes the job finish.

use pintop_lab::{Ran, Scratch};

/// The root of a container with the guest's own programs, and a Podman that needs no systemd.
const SET_UP: &str = r#"
    mkdir -p root/{usr,etc,tmp} /etc/containers
    for name in bin lib lib64 sbin; do ln -s usr/$name root/$name; done
    printf '%s\n' '[engine]' 'cgroup_manager="cgroupfs"' 'events_logger="none"' >/etc/containers/containers.conf
    printf '%s\n' '[storage]' 'driver="vfs"' 'graphroot="/run/podman"' 'runroot="/run/podman-state"' >/etc/containers/storage.conf"#;
const SHARED: [&str; 4] = [
    "/usr",
    "/etc/alternatives",
    "/etc/libibverbs.d",
    "/run/lab/bin",
];

/// Starts a container with these flags of `podman run`.
fn in_container(lab: &Scratch, flags: &str, command: &str) -> Ran {
    let mounts = SHARED.map(|path| format!("-v {path}:{path}:ro")).join(" ");
    let usual = format!("--rm --network=none {mounts} -e PATH -w /tmp");
    lab.run(&format!(
        "podman run {usual} {flags} --rootfs $PWD/root {command}"
    ))
}

/// The flags of the first remedy for a cause, which must be a `podman run` line.
fn advised(output: &str, cause: &str) -> String {
    let (_, finding) = output.split_once(&format!("[{cause}]")).unwrap();
    let (_, remedy) = finding.split_once("you can").unwrap();
    let flags = remedy.trim_start().strip_prefix("podman run ").unwrap();
    flags.split_once(" ...").unwrap().0.to_owned()
}

#[test]
fn the_advised_flags_give_a_container_its_devices_locked_memory_and_shared_memory() {
    let lab = Scratch::new();
    lab.ok(SET_UP);
    let job = "pintop run -- exhaust regions 100 128";
    // The kernel's default, which a container gets unless its engine is told otherwise.
    let low = "--ulimit memlock=8388608";

    let without_devices = in_container(&lab, low, job);
    assert_ne!(without_devices.status, 0);
    let devices = advised(&without_devices.stderr, "device-access");

    let short_of_memory = in_container(&lab, &format!("{low} {devices}"), job);
    assert_ne!(short_of_memory.status, 0);
    let flags = format!("{devices} {}", advised(&short_of_memory.stderr, "memlock"));
    assert_eq!(in_container(&lab, &flags, job).status, 0);

    let job = "sh -c 'pintop check; fallocate -l 100M /dev/shm/buffers'";
    let small = in_container(&lab, &flags, job);
    assert_ne!(small.status, 0);
    let flags = format!("{flags} {}", advised(&small.stdout, "shm"));
    let large = in_container(&lab, &flags, job);
    assert!(
        large.status == 0 && !large.stdout.contains("[shm]") && !large.stdout.contains("error[")
    );
}
